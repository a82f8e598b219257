package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/belay/belay"
)

// A shop is the API that has the orders and moves the money:
//
//	GET  /customers/{customer}/orders/{order}
//	POST /customers/{customer}/orders/{order}/refund   {"cents"}
//
// It must act on an Idempotency-Key once, and answer a repeat as it did the first time.
// No caller can do without that: a crash can fall between a payment and its record.
type shop struct{ url string }

type lookup struct {
	Order int64 `json:"order"`
}

type refund struct {
	Order  int64  `json:"order"`
	Cents  uint32 `json:"cents"`
	Reason string `json:"reason" jsonschema:"Why, for the member of staff who decides."`
}

func (s shop) tools() []*belay.Tool {
	order := belay.NewTool("order", "Look up one of the customer's orders.",
		func(ctx context.Context, in lookup) (string, error) {
			return s.call(ctx, http.MethodGet, fmt.Sprintf("/orders/%d", in.Order), "", "")
		})
	order.ReadOnly, order.Timeout = true, 30*time.Second

	pay := belay.NewTool("refund", "Refund an order, in whole or in part. An order can be refunded once.",
		func(ctx context.Context, in refund) (string, error) {
			// The call's own IdempotencyKey would cover a crash. The order also covers a model
			// that calls again after a timeout, and a customer who opens a second ticket.
			key := fmt.Sprintf("refund-%d", in.Order)
			return s.call(ctx, http.MethodPost, fmt.Sprintf("/orders/%d/refund", in.Order), key, fmt.Sprintf(`{"cents": %d}`, in.Cents))
		})
	pay.Ask, pay.Repeatable, pay.Timeout = "it moves money", true, 30*time.Second
	return []*belay.Tool{order, pay}
}

// call reaches only the orders of the ticket's customer. That name comes from the log,
// so neither the model nor whoever approves can change it.
func (s shop) call(ctx context.Context, method, path, key, body string) (string, error) {
	customer := belay.CallFrom(ctx).Caller.User
	req, err := http.NewRequestWithContext(ctx, method, s.url+"/customers/"+url.PathEscape(customer)+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	if resp.StatusCode/100 != 2 {
		return "", fmt.Errorf("the shop answered %s: %s", resp.Status, answer)
	}
	return string(answer), err
}
