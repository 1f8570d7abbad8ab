package broker

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
)

// subscriberUser is the only user of an account that has mirrors of the logs, and no access to the logs themselves.
const subscriberUser = "subscriber"

// SubscriberAccess is how a subscriber connects.
type SubscriberAccess struct {
	URL  string `json:"url"`
	User string `json:"user"`
	// Password is empty with an external server, whose operator chose it.
	Password string `json:"password,omitempty"`
}

// subscriberPassword derives a password from the store's secret, without revealing that secret.
func subscriberPassword(secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(subscriberUser))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// SubscriberAccess returns the address and credentials for subscribers. The embedded server is listening when it returns.
func (c *Conn) SubscriberAccess(ctx context.Context) (SubscriberAccess, error) {
	if c.store == nil {
		return SubscriberAccess{URL: withoutCredentials(c.url), User: subscriberUser}, nil
	}
	address, err := ensureTCPAddress(c.store.dir)
	if err != nil {
		return SubscriberAccess{}, err
	}
	access := SubscriberAccess{URL: "nats://" + address, User: subscriberUser, Password: subscriberPassword(c.store.secret)}
	for began := time.Now(); ctx.Err() == nil; time.Sleep(acceptPause) {
		nc, err := nats.Connect(access.URL, nats.UserInfo(access.User, access.Password))
		if err == nil {
			nc.Close()
			return access, nil
		}
		if time.Since(began) > 6*listenPoll {
			return SubscriberAccess{}, errors.WithHint(errors.Wrapf(err, "the embedded server cannot be reached at %s", address),
				"set nats.listen to an address of this machine that no other program uses")
		}
	}
	return SubscriberAccess{}, ctx.Err()
}

func withoutCredentials(urls string) string {
	var servers []string
	for server := range strings.SplitSeq(urls, ",") {
		if u, err := url.Parse(strings.TrimSpace(server)); err == nil {
			servers = append(servers, u.Scheme+"://"+u.Host)
		}
	}
	return strings.Join(servers, ",")
}
