package provider

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

const maxCAFile = 16 << 20

// sharedTransport lets the models of one vendor share connections.
var sharedTransport = sync.OnceValue(newTransport)

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSHandshakeTimeout: 30 * time.Second,
		ForceAttemptHTTP2:   true,
		// Without pings, every retry would go down the same dead connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		// Over HTTP/1 each concurrent session needs a connection of its own.
		MaxIdleConnsPerHost: 2048,
		IdleConnTimeout:     90 * time.Second,
		// The write buffer holds only headers, and every connection has one, so it is small.
		WriteBufferSize: 1 << 10,
		// A compressing proxy holds events back.
		DisableCompression: true,
	}
}

func newClient(c Config) (*http.Client, error) {
	var client http.Client
	switch {
	case c.Client != nil && c.CAFile != "":
		return nil, errors.New("both a client and a CA file are set: put the authorities into the client's transport")
	case c.Client != nil:
		client = *c.Client
	case c.CAFile != "":
		roots, err := loadAuthorities(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("CA file: %w", err)
		}
		transport := newTransport()
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
		client.Transport = transport
	default:
		client.Transport = sharedTransport()
	}

	// net/http would take the conversation, and any key that is not in
	// Authorization, to wherever a redirect points.
	own := client.CheckRedirect
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		first := via[0]
		if next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host || next.Method != first.Method || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		if own != nil {
			return own(next, via)
		}
		return nil
	}
	return &client, nil
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	pem, err := io.ReadAll(io.LimitReader(f, maxCAFile+1))
	if err != nil {
		return nil, err
	}
	if len(pem) > maxCAFile {
		return nil, fmt.Errorf("%s is larger than 16 MiB", path)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\uFEFF"))) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return roots, nil
}
