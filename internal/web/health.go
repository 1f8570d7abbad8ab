package web

import (
	"context"
	"net/http"
	"time"

	"landfall/events"
	"landfall/internal/term"
	"landfall/projections"
)

// healthTimeout limits how long the health check waits for the log to answer.
const healthTimeout = 3 * time.Second

type health struct {
	Healthy     bool       `json:"healthy"`
	LogReadable bool       `json:"log_readable"`
	Driving     bool       `json:"driving"`
	Seq         events.Seq `json:"seq"`
	Error       string     `json:"error,omitempty"`
}

// health answers 200 if the log is readable and a daemon is driving, and otherwise 503.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	h := health{LogReadable: true, Driving: s.fleet.Driving(), Seq: readState(s.fleet, func(s *projections.State) events.Seq { return s.Head.Seq })}
	if err := s.fleet.CheckLog(ctx); err != nil {
		h.LogReadable, h.Error = false, err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	h.Healthy = h.LogReadable && h.Driving
	if !h.Healthy {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = term.JSON(w, h)
}
