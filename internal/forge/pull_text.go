package forge

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"landfall/internal/truncate"
)

// People edit the pull request to the trunk, and the API does not say who made an edit. So Landfall's part of the body
// lies between two hidden markers, the first of which holds the keys of the title and the text that Landfall last wrote.
// Whatever no longer matches its key is a person's.

const sectionFormat = markerStart + "begin %s %s -->\n%s\n" + markerStart + "end -->"

var sectionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\A(.*?)` + fmt.Sprintf(sectionFormat, `(\w+)`, `(\w+)`, `(.*?)`) + `(.*)\z`)
})

// A markedBody is the body of a pull request, split at Landfall's markers.
type markedBody struct {
	before, section, after string
	titleKey, sectionKey   Key
}

func parseMarkedBody(body string) (b markedBody, found bool) {
	m := sectionPattern().FindStringSubmatch(withoutCR(body)) // An edit on the web changes every line ending.
	if m == nil {
		return b, false
	}
	return markedBody{before: m[1], titleKey: Key(m[2]), sectionKey: Key(m[3]), section: m[4], after: m[5]}, true
}

func (b markedBody) String() string {
	return b.before + fmt.Sprintf(sectionFormat, b.titleKey, b.sectionKey, b.section) + b.after
}

// with returns the body with a new section, which is cut to the room that the rest leaves.
func (b markedBody) with(text PullText) markedBody {
	b.section = truncate.Bytes(withoutCR(withInertMarkers(text.Body)), max(maxBody-len(b.before)-len(b.after), maxTitle))
	b.titleKey, b.sectionKey = titleKey(text.Title), KeyOf(b.section)
	return b
}

// titleKey ignores white space, which the forges tidy.
func titleKey(title string) Key { return KeyOf(strings.Fields(title)) }

func withoutCR(text string) string { return strings.ReplaceAll(text, "\r", "") }

// Marked returns the text for a new pull request that UpdatePullText is to keep up to date.
func (t PullText) Marked() PullText {
	t = t.truncated()
	return PullText{t.Title, markedBody{}.with(t).String()}
}

// UpdatePullText brings up to date those parts of a pull request's title and body that no person has changed. If a
// person has changed Landfall's part of the body, the new text goes into a comment, without its evidence.
func (c *Client) UpdatePullText(ctx context.Context, pull Pull, text PullText) error {
	text = text.truncated()
	old, marked := parseMarkedBody(pull.Body)
	body := old.with(text)
	if old.sectionKey != KeyOf(old.section) {
		if body.sectionKey != old.sectionKey {
			summary, _, _ := strings.Cut(text.Body, evidenceStart)
			if _, err := c.CommentOnce(ctx, pull.Number, KeyOf(summary), func() (string, error) { return summary, nil }); err != nil {
				return err
			}
		}
		body.section, body.sectionKey = old.section, old.sectionKey
	}
	if !marked || body == old {
		return nil
	}
	edit := pullEdit{Body: body.String()}
	if titleKey(pull.Title) == old.titleKey {
		edit.Title = text.Title
	}
	_, err := c.editPull(ctx, pull.Number, edit)
	return err
}
