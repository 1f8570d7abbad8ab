package broker

import (
	"fmt"
	"net/url"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
)

// The oldest server that has atomic batches and asynchronous streams.
const oldestMajor, oldestMinor = 2, 12

func connectOutside(opts Options) (*nats.Conn, error) {
	options := clientOptions(nats.IgnoreAuthErrorAbort())
	if opts.Creds != "" {
		options = append(options, nats.UserCredentials(opts.Creds))
	}
	if opts.CA != "" {
		options = append(options, nats.RootCAs(opts.CA))
	}
	if opts.Cert != "" || opts.Key != "" {
		options = append(options, nats.ClientCert(opts.Cert, opts.Key))
	}
	nc, err := nats.Connect(opts.URL, options...)
	// The URL may hold a password, so no error repeats it.
	if malformed := (*url.Error)(nil); errors.As(err, &malformed) {
		err = errors.New("it is not a URL")
	}
	if err != nil {
		return nil, errors.WithHint(errors.Wrap(err, "connect to the server of nats.url"),
			"check that the server is running, and the [nats] settings in landfall.toml")
	}
	var major, minor int
	version := nc.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil &&
		(major < oldestMajor || major == oldestMajor && minor < oldestMinor) {
		nc.Close()
		return nil, errors.WithHintf(errors.Newf("the server of nats.url is NATS %s, which is too old", version),
			"upgrade it to %d.%d or later", oldestMajor, oldestMinor)
	}
	return nc, nil
}
