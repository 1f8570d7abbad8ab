package forge

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/go-github/v93/github"

	"landfall/events"
	"landfall/internal/truncate"
)

// markerStart begins the hidden line by which Landfall knows what it has written.
const markerStart = "<!-- landfall:"

// A Key identifies one thing that is to be written once.
type Key string

// KeyOf returns the key for what its parts name.
func KeyOf(parts ...any) Key { return Key(events.DigestOf(fmt.Appendln(nil, parts...))[:24]) }

func (k Key) marker() string { return markerStart + string(k) + " -->" }

// sign returns a body that fits the forge, and has this marker and no other.
func (k Key) sign(text string) string {
	return truncate.Bytes(strings.ReplaceAll(text, markerStart, "<!-- landfall "), maxBody) + "\n\n" + k.marker()
}

// carries reports whether a body has the key's marker. One that a stranger has copied does not count.
func (c *Client) carries(ctx context.Context, key Key, body string, author *github.User) (bool, error) {
	if !strings.Contains(body, "\n"+key.marker()) {
		return false, nil
	}
	return c.writes(ctx, author, forReading)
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

// ownWords returns a person's text without what it quotes, which may be a stranger's.
func ownWords(body string) string {
	return strings.TrimSpace(strings.ReplaceAll(withoutLines(body, ">"), "\r", ""))
}

// A Reply is a comment by a person with write access.
type Reply struct {
	Actor events.Actor
	Text  string
}

// CommentOnce comments on an issue or a pull request, once for each key, and returns the
// replies that have followed. It asks for the text only if it has yet to be said.
func (c *Client) CommentOnce(ctx context.Context, number int, key Key, text func() (string, error)) (replies []Reply, err error) {
	comments, err := list[struct {
		Body string
		User *github.User
	}](ctx, c, fmt.Sprintf("/issues/%d/comments", number), nil)
	said := false
	for _, comment := range comments {
		var trusted bool
		if words := ownWords(comment.Body); !said {
			said, err = c.carries(ctx, key, comment.Body, comment.User)
		} else if words != "" && !strings.Contains(words, markerStart) {
			// A stranger's comment stays, and would be asked about at every poll.
			trusted, err = c.writes(ctx, comment.User, forReading)
			if trusted {
				trusted, err = c.writes(ctx, comment.User, forDecision)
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
	_, _, err = c.api.Issues.CreateComment(ctx, c.owner, c.name, number, github.IssueCommentRequest{Body: key.sign(body)})
	return nil, c.fault(err)
}
