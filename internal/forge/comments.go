package forge

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-github/v93/github"

	"landfall/events"
	"landfall/internal/truncate"
)

// markerStart begins the HTML comment by which Landfall recognises the issues and comments that it has created.
const markerStart = "<!-- landfall:"

// A Key is an idempotency key: it identifies one issue or comment that must be created only once.
type Key string

// KeyOf derives a key from the values that identify an issue or a comment.
func KeyOf(parts ...any) Key { return Key(events.DigestOf(fmt.Appendln(nil, parts...))[:24]) }

func (k Key) marker() string { return markerStart + string(k) + " -->" }

// withMarker returns text, cut to the forge's limit, with this key's marker and no other.
func (k Key) withMarker(text string) string {
	return truncate.Bytes(withInertMarkers(text), maxBody) + "\n\n" + k.marker()
}

func withInertMarkers(text string) string {
	return strings.ReplaceAll(text, markerStart, "<!-- landfall ")
}

// hasMarker reports whether a body has the key's marker. A marker that someone without write access has copied does not count.
func (c *Client) hasMarker(ctx context.Context, key Key, body string, author *github.User) (bool, error) {
	if !strings.Contains(body, "\n"+key.marker()) {
		return false, nil
	}
	return c.hasWriteAccess(ctx, author, forReading)
}

func withoutMarkers(body string) string { return withoutLines(body, markerStart) }

// withoutLines blanks the lines that start with a prefix.
func withoutLines(body, prefix string) string {
	lines := strings.Split(body, "\n")
	for i, line := range lines {
		if strings.HasPrefix(strings.TrimSpace(line), prefix) {
			lines[i] = ""
		}
	}
	return strings.Join(lines, "\n")
}

// withoutQuotes removes the quoted lines from a comment. They may come from someone without write access.
func withoutQuotes(body string) string {
	return strings.TrimSpace(strings.ReplaceAll(withoutLines(body, ">"), "\r", ""))
}

// A Reply is a comment by a person with write access.
type Reply struct {
	Actor events.Actor
	Text  string
}

// CommentOnce posts a comment on an issue or a pull request, unless one with this key exists, and returns the replies
// that follow it. It calls text only if it has to post.
func (c *Client) CommentOnce(ctx context.Context, number int, key Key, text func() (string, error)) (replies []Reply, err error) {
	comments, err := list[struct {
		Body string
		User *github.User
	}](ctx, c, fmt.Sprintf("/issues/%d/comments", number), nil)
	said := false
	for _, comment := range comments {
		var trusted bool
		if words := withoutQuotes(comment.Body); !said {
			said, err = c.hasMarker(ctx, key, comment.Body, comment.User)
		} else if words != "" && !strings.Contains(words, markerStart) {
			// Check the cached access first. A comment by someone without access is seen again at every poll, and would
			// otherwise cost a request each time.
			trusted, err = c.hasWriteAccess(ctx, comment.User, forReading)
			if trusted {
				trusted, err = c.hasWriteAccess(ctx, comment.User, forDecision)
			}
			if trusted {
				replies = append(replies, Reply{c.Actor(comment.User.GetLogin()), words})
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if said || err != nil {
		return replies, err
	}
	body, err := text()
	if err != nil {
		return nil, err
	}
	return nil, c.call(ctx, http.MethodPost, fmt.Sprintf("/issues/%d/comments", number), github.IssueCommentRequest{Body: key.withMarker(body)}, nil)
}
