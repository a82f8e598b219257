package server

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/server/internal/console"
)

// A route is one operation of openapi.yaml.
type route struct {
	pattern string
	serve   func(*exchange) error
	kind    routeKind
}

type routeKind int

const (
	native   routeKind = iota
	public             // holds no data, and needs no caller
	resuming           // starts a run in a session that exists
	creating           // starts a run, makes its session if that is new, and so does its own check of it
	openAI             // has errors in OpenAI's shape
)

func routes() []route {
	return []route{
		{"GET /healthz", (*exchange).health, public},
		{"GET /openapi.json", (*exchange).describe, public},

		{"GET /v1/me", (*exchange).me, native},
		{"GET /v1/sessions", (*exchange).listSessions, native},
		{"GET /v1/sessions/{id}", (*exchange).getSession, native},
		{"DELETE /v1/sessions/{id}", (*exchange).deleteSession, native},
		{"POST /v1/sessions/{id}/fork", (*exchange).fork, native},
		{"GET /v1/sessions/{id}/diff", (*exchange).diff, native},
		{"POST /v1/sessions/{id}/merge", (*exchange).merge, native},
		{"POST /v1/sessions/{id}/turns", (*exchange).send, creating},
		{"POST /v1/sessions/{id}/resume", (*exchange).resume, resuming},
		{"POST /v1/sessions/{id}/interrupt", (*exchange).interrupt, native},
		{"POST /v1/sessions/{id}/steer", (*exchange).steer, native},
		{"GET /v1/sessions/{id}/events", (*exchange).events, native},
		{"GET /v1/approvals", (*exchange).listAllApprovals, native},
		{"GET /v1/sessions/{id}/approvals", (*exchange).listApprovals, native},
		{"POST /v1/sessions/{id}/approvals", (*exchange).settle, native},
		{"GET /v1/sessions/{id}/artifacts", (*exchange).listArtifacts, native},
		{"GET /v1/sessions/{id}/artifacts/{sha256}", (*exchange).download, native},
		{"GET /v1/skills", (*exchange).listSkills, native},
		{"GET /v1/skills/{name}", (*exchange).getSkill, native},

		{"POST /v1/chat/completions", (*exchange).complete, openAI},
		{"GET /v1/models", (*exchange).listModels, openAI},
		{"GET /v1/models/{model}", (*exchange).getModel, openAI},
	}
}

func (h *Handler) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range routes() {
		mux.Handle(r.pattern, h.handle(r))
		method, path, _ := strings.Cut(r.pattern, " ")
		methods[path] = append(methods[path], method)
	}
	// The mux's own refusals are not JSON.
	for path, allowed := range methods {
		mux.Handle(path, h.handle(route{kind: public, serve: func(x *exchange) error {
			x.w.Header().Set("Allow", strings.Join(allowed, ", "))
			return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "use %s here: see /openapi.json", strings.Join(allowed, " or "))
		}}))
	}
	mux.Handle("/", h.handle(route{kind: public, serve: func(*exchange) error {
		return notFound("there is no such route: see /openapi.json")
	}}))
	pages := console.Handler()
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET /console/", pages)
	return mux
}

func (h *Handler) handle(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{Handler: h, w: w, r: r, ctx: r.Context(), kind: route.kind}
		err := x.admit()
		if err == nil {
			err = route.serve(x)
		}
		if err != nil {
			x.fail(err)
		}
	}
}

// admit finds the caller, reads the body, and checks the session that the path names.
func (x *exchange) admit() (err error) {
	if x.r.ContentLength != 0 {
		x.awaitBody(bodyTimeout)
	}
	if x.kind == public {
		return nil
	}
	if err := x.origins.check(x.r); err != nil {
		return err
	}
	if x.caller, err = x.authenticate(); err != nil {
		return err
	}
	if x.r.ContentLength > x.config.MaxBody {
		return x.tooLarge()
	}
	if err := x.rates.take(x.caller, x.config.MaxRate); err != nil {
		return err
	}
	if x.draining.Load() && (x.kind == resuming || x.kind == creating) {
		return host.ErrDraining
	}
	// The body comes first: while it arrives, an id can pass to another user.
	if x.r.Method == http.MethodPost {
		x.key = x.r.Header.Get(keyHeader)
		if !isLine(x.key) {
			return invalid("%s must be one line of UTF-8 text", keyHeader)
		}
		if x.body, err = x.readBody(); err != nil {
			return err
		}
	}
	if x.id() != "" && x.kind != creating {
		return x.checkSession()
	}
	return nil
}

func (x *exchange) authenticate() (belay.Caller, error) {
	caller, err := x.config.Authenticate(x.r)
	switch {
	case errors.Is(err, ErrForbidden):
		return caller, refuse(http.StatusForbidden, "forbidden", "%v", err)
	case errors.Is(err, ErrUnavailable):
		x.config.Logger.Error("a caller could not be checked", "route", x.r.Pattern, "error", err)
		return caller, refuse(http.StatusServiceUnavailable, "unavailable", "the server cannot check who you are just now, and its log says why").retryIn(time.Second)
	case err != nil:
		return caller, refuse(http.StatusUnauthorized, "unauthorized", "%v", err)
	}
	return caller, nil
}

func (x *exchange) health() error {
	if x.draining.Load() {
		return host.ErrDraining
	}
	return x.reply(http.StatusOK, struct {
		Status string `json:"status"`
	}{"ok"})
}

func (x *exchange) me() error {
	agent, err := x.config.Host.Agent(x.ctx, x.caller.Tenant)
	if err != nil {
		return err
	}
	name := ""
	if model := agent.Config().Model; model != nil {
		name = model.Info().Name
	}
	return x.reply(http.StatusOK, struct {
		Tenant string `json:"tenant"`
		User   string `json:"user"`
		Role   string `json:"role"`
		Model  string `json:"model"`
	}{x.caller.Tenant, x.caller.User, x.caller.Role, name})
}
