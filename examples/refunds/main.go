// Refunds is a support service. A model answers customers and looks up their orders,
// and each refund that it proposes waits for a member of staff, for days if need be
// and across restarts.
//
//	export ANTHROPIC_API_KEY=... APP_TOKEN=... STAFF_TOKEN=...
//	refunds -model anthropic/claude-sonnet-5 -shop http://localhost:9000
//
// Your web app signs customers in, and calls the first two routes with APP_TOKEN as its
// bearer token. Your back office calls the others with STAFF_TOKEN.
//
//	POST /customers/{customer}/tickets/{ticket}   {"text"}, and an Idempotency-Key header if it retries
//	GET  /customers/{customer}/tickets/{ticket}   the status and the messages
//	GET  /approvals                               the refunds that wait
//	POST /approvals                               {"session", "call_id", "digest", "approved", "by", "reason"}
//
// Kill it at any moment, even in the middle of a payment: the next process goes on, and
// no order is refunded twice. shop.go says what that asks of the shop's API.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/provider"
	"github.com/belay/belay/store/sqlite"
)

const instructions = `You answer the customers of a shop. Look an order up before you speak of it.
Propose a refund only for goods that were damaged or never came, and for no more than was paid.
Say that money is on its way only once the refund tool has said so.`

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	name := flag.String("model", "", "the model, as PROVIDER/NAME")
	shopURL := flag.String("shop", "", "the URL of the shop's API")
	db := flag.String("db", "refunds.db", "the SQLite file of tickets and approvals")
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()
	appToken, staffToken := os.Getenv("APP_TOKEN"), os.Getenv("STAFF_TOKEN")
	if *shopURL == "" || appToken == "" || staffToken == "" || appToken == staffToken {
		return errors.New("pass -shop URL, and set APP_TOKEN and STAFF_TOKEN to two different secrets")
	}

	model, err := provider.Open(*name)
	if err != nil {
		return err
	}
	store, err := sqlite.Open(*db)
	if err != nil {
		return err
	}
	defer store.Close()
	agent, err := belay.New(belay.Config{
		Model: model, Instructions: instructions, Tools: shop{*shopURL}.tools(), Store: store,
		ApprovalTimeout: 7 * 24 * time.Hour, Budget: belay.Budget{Tokens: 200_000},
	})
	if err != nil {
		return err
	}
	h, err := host.New(host.Config{Agent: agent, MaxRuns: 64})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	log.Print("listening on ", listener.Addr())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	go h.Recover(ctx) // takes up what the last process left
	server := &http.Server{Handler: desk{agent, h}.routes(appToken, staffToken), ReadTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), h.Drain(grace))
}
