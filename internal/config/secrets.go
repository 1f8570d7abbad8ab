package config

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// A secret is a setting that may be written as "$NAME", and whose value no message may quote.
type secret struct {
	key   string
	value *string
}

func (f *File) secrets() []secret {
	return []secret{
		{"notifications.webhook", &f.Notifications.Webhook},
		{"notifications.webhook_secret", &f.Notifications.WebhookSecret},
		{"notifications.slack", &f.Notifications.Slack},
		{"nats.url", &f.NATS.URL},
	}
}

// expandSecrets replaces each "$NAME" with the variable's value. An unset variable is an error: an empty value would
// silently turn a channel off, or start a second, embedded log.
func (r *report) expandSecrets(f *File) {
	// A password in the file is refused: agents can read what is committed, and anyone who can write to the log can approve.
	if strings.Contains(f.NATS.URL, "@") {
		r.add("nats.url", "holds a password or a token, which agents could read once this file is committed",
			`write url = "$LANDFALL_NATS_URL" and export that, or use nats.creds; if it was ever committed, change it`)
	}
	for _, s := range f.secrets() {
		name, ok := strings.CutPrefix(*s.value, "$")
		name = strings.Trim(name, "{}")
		if !ok || !isVariable(name) {
			continue
		}
		*s.value = strings.TrimSpace(os.Getenv(name))
		if *s.value == "" {
			r.add(s.key, fmt.Sprintf("comes from $%s, which is not set", name), fmt.Sprintf("export %s, or remove the key", name))
		}
	}
}

// Secrets returns the values to mask in anything that is stored or shown: each
// secret setting, and the password or token inside each address.
func (f *File) Secrets() []string {
	var values []string
	for _, s := range f.secrets() {
		values = append(values, *s.value)
		for address := range strings.SplitSeq(*s.value, ",") {
			u, err := url.Parse(strings.TrimSpace(address))
			if err != nil || u.User == nil {
				continue
			}
			token, hasPassword := u.User.Password()
			if !hasPassword {
				token = u.User.Username()
			}
			values = append(values, token)
		}
	}
	return slices.DeleteFunc(values, func(v string) bool { return v == "" })
}
