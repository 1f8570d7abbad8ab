package notify

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/truncate"
)

// maxDetail bounds, in bytes, what a Slack message quotes of an escalation or of release notes.
const maxDetail = 2500

// A slackMessage is plain text: with markup and parsing off, nothing in it can mention, link or unfurl.
type slackMessage struct {
	Text        string `json:"text"`
	Markup      bool   `json:"mrkdwn"`
	Parse       string `json:"parse"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// Slack returns a sender for an incoming webhook.
func Slack(address string) Sender {
	return func(ctx context.Context, m Message) error {
		body, err := json.Marshal(slackMessage{Text: slackText(m), Parse: "none"})
		if err != nil {
			return errors.WithStack(err)
		}
		return post(ctx, address, http.Header{}, body)
	}
}

func slackText(m Message) string {
	var detail, command string
	switch d := m.Event.Data.(type) {
	case events.Escalate:
		_, detail, _ = strings.Cut(strings.TrimSpace(d.Message), "\n")
		command = d.Command
	case events.ApprovalRequested:
		command = d.Command
	case events.Promoted:
		detail = d.Notes
	}
	text := "[" + m.Project + "] " + m.Summary
	if detail != "" {
		text += "\n" + truncate.Bytes(detail, maxDetail)
	}
	if command != "" {
		text += "\nNext: " + command
	}
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text + "\nEvent " + m.Event.ID)
}
