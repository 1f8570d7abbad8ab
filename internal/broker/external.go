package broker

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
)

// The oldest server that has atomic batches and asynchronous streams.
const oldestMajor, oldestMinor = 2, 12

func connectExternal(opts Options) (*nats.Conn, error) {
	options := clientOptions(nats.IgnoreAuthErrorAbort())
	if opts.Creds != "" {
		login, err := loginFrom(opts.Creds)
		if err != nil {
			return nil, errors.WithHint(errors.Wrap(err, "read nats.creds"), "name a user's .creds file, or a file with a user's nkey seed")
		}
		options = append(options, login)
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
		return nil, errors.WithHint(errors.Wrap(err, "connect to the server of nats.url"), connectHint(err))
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

// loginFrom returns the option for a file that has either a user's JWT and seed, or only a seed. It checks which,
// because the client library would treat any file as a JWT, and so send a private key to the server.
func loginFrom(path string) (nats.Option, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if _, err := jwt.ParseDecoratedUserNKey(content); err != nil {
		return nil, errors.Wrap(err, path)
	}
	if token, err := jwt.ParseDecoratedJWT(content); err == nil {
		if _, err := jwt.DecodeUserClaims(token); err == nil {
			return nats.UserCredentials(path), nil
		}
	}
	return nats.NkeyOptionFromSeed(path)
}

func connectHint(err error) string {
	var alert *net.OpError
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "set nats.ca to the authority that signed the server's certificate, and use a name in nats.url that the certificate has"
	case errors.Is(err, nats.ErrAuthorization):
		return "check the user and password in nats.url, or nats.creds, or the user that nats.cert names"
	case errors.Is(err, nats.ErrTLS), errors.As(err, &alert) && alert.Op == "remote error":
		return "if the server asks for a client certificate, set nats.cert and nats.key to one that it trusts"
	default:
		return "check that the server is running, and the [nats] settings in landfall.toml"
	}
}
