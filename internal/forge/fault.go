package forge

import (
	"context"
	"fmt"
	"net/http"

	"github.com/cockroachdb/errors"
	"github.com/google/go-github/v93/github"

	"landfall/events"
)

// errGone marks the fault of a request for something that does not exist, or that this token may not see.
var errGone = errors.New("not on the forge")

func isGone(err error) bool { return errors.Is(err, errGone) }

// fault converts an error from go-github into an *events.Fault.
func (c *Client) fault(err error) error {
	var fault *events.Fault
	var reply *github.ErrorResponse
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &fault):
		return fault
	case !errors.As(err, &reply):
		return &events.Fault{Kind: events.FaultUnreachable, Message: fmt.Sprintf("%s cannot be reached: %v", c.Host, err)}
	}
	status, request := reply.Response.StatusCode, reply.Response.Request
	said := fmt.Sprintf("%s answers %s %s with %d %.300s", c.Host, request.Method, request.URL.Path, status, reply.Message)
	for _, detail := range reply.Errors {
		said += fmt.Sprintf("; %.300s", detail.Message)
	}
	switch {
	case status == http.StatusUnauthorized:
		return &events.Fault{Kind: events.FaultDenied, Message: said + ": the token has expired or been revoked"}
	case status == http.StatusForbidden:
		return &events.Fault{Kind: events.FaultDenied, Message: said + ": the token lacks a permission"}
	case status == http.StatusNotFound || status == http.StatusGone:
		// The forge answers 404 for a private repository that the token may not see.
		return errors.Mark(&events.Fault{Kind: events.FaultDenied, Message: said + ": check forge.repo, and that the token may see it"}, errGone)
	case status >= http.StatusInternalServerError:
		return &events.Fault{Kind: events.FaultUnreachable, Message: said}
	default:
		return &events.Fault{Kind: events.FaultDeclined, Message: said}
	}
}
