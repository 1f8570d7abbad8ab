// Package config reads and validates landfall.toml, generates a first one for a repository, and works out which paths
// are protected.
package config

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"landfall/events"
)

// FileName is the name of the file, at the repository's root.
const FileName = "landfall.toml"

// MaxSize is the size of the largest file that is read, in bytes.
const MaxSize = 256 << 10

var (
	// ErrInvalid marks every error of Load and Parse.
	ErrInvalid = errors.New("invalid configuration")
	// ErrMissing marks, in addition, the error for a repository without the file.
	ErrMissing = errors.New("no configuration")
)

// File is the whole configuration. Only its Policy may be recorded: the rest holds secrets.
type File struct {
	events.Policy
	// Notifications says which events are sent, and where. This table is not recorded in the log.
	Notifications Notifications `json:"notifications" toml:"notifications"`
	// NATS says where the log is kept. This table is not recorded in the log.
	NATS NATS `json:"nats" toml:"nats"`
}

// Notifications says which events are sent, and where.
type Notifications struct {
	// Events are the event types to send in addition to `escalate`, which is always sent.
	Events []events.Type `json:"events,omitempty" toml:"events"`
	// Command is a shell command that gets each event on stdin.
	Command string `json:"command,omitempty" toml:"command"`
	// Webhook is an address to post each event to. `"$NAME"` reads it from the environment.
	Webhook string `json:"webhook,omitempty" toml:"webhook"`
	// WebhookSecret is the key that signs the webhook's requests. `"$NAME"` reads it from the environment.
	WebhookSecret string `json:"webhook_secret,omitempty" toml:"webhook_secret"`
	// Slack is the address of a Slack incoming webhook. `"$NAME"` reads it from the environment.
	Slack string `json:"slack,omitempty" toml:"slack"`
}

// NATS says where the log is kept. Without a URL the server is embedded.
type NATS struct {
	// URL lists your own NATS servers, separated by commas. `"$NAME"` reads it from the environment, which is required
	// if it holds a password. Without it, Landfall runs an embedded server that stores the log in the repository's git
	// folder.
	URL string `json:"url,omitempty" toml:"url"`
	// Project is the project's name in NATS subjects: letters, digits, `-` and `_`. Default: the name of the
	// repository's folder.
	Project string `json:"project,omitempty" toml:"project"`
	// Listen is the `host:port` on which the embedded server accepts subscribers.
	Listen string `json:"listen,omitempty" toml:"listen"`
	// Creds is a NATS user's `.creds` file, or a file with an nkey seed.
	Creds string `json:"creds,omitempty" toml:"creds"`
	// CA is a file with the certificate authority that signed the servers' certificates.
	CA string `json:"ca,omitempty" toml:"ca"`
	// Cert is a file with a client certificate, for servers that ask for one.
	Cert string `json:"cert,omitempty" toml:"cert"`
	// Key is a file with that certificate's private key.
	Key string `json:"key,omitempty" toml:"key"`
	// Replicas is how many servers keep a copy of the log, up to 5. Default: 3 on a cluster, otherwise 1.
	Replicas int `json:"replicas,omitempty" toml:"replicas"`
	// AckWait is how long a machine that has gone silent keeps its jobs. It must be at least a second.
	AckWait events.Duration `json:"ack_wait,omitzero" toml:"ack_wait"`
}

// Load reads the configuration of the repository whose checkout is at root.
func Load(root string) (*File, error) {
	content, err := read(filepath.Join(root, FileName))
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Mark(errors.Newf("there is no %s in %s", FileName, root), ErrMissing)
		return nil, invalid(err, "run `landfall init` to write one")
	}
	if err != nil {
		return nil, invalid(errors.Wrapf(err, "cannot read %s", FileName), "make it a file that you can read")
	}
	return Parse(content)
}

// read reads at most one byte more than MaxSize, which is enough to tell that a file is too large.
func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Parse reads a configuration, fills in its defaults and takes its secrets from
// the environment. Its error lists everything that is wrong, each with its line.
func Parse(content []byte) (*File, error) {
	if len(content) > MaxSize {
		return nil, invalid(errors.Newf("%s is larger than %d KiB", FileName, MaxSize>>10), "move long commands into scripts")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, invalid(errors.Wrapf(err, "cannot read %s", FileName), "save it as UTF-8")
	}
	// Normalise line endings, or a command that spans lines would pass carriage returns to the shell.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	var tree map[string]any
	if err := toml.Unmarshal(text, &tree); err != nil {
		return nil, syntaxError(text, err)
	}
	r := &report{lines: indexLines(text)}
	r.checkTypes(tree)
	if r.failed() {
		return nil, r.err()
	}
	f := defaults()
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(f); err != nil {
		return nil, syntaxError(text, err)
	}
	f.derive(r.lines)
	r.expandSecrets(f)
	r.validate(f)
	if r.failed() {
		return nil, r.err()
	}
	return f, nil
}

func invalid(err error, hint string) error {
	return errors.Mark(errors.WithHint(err, hint), ErrInvalid)
}
