package notify

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Webhook returns a sender that posts the event as Standard Webhooks specifies. It signs if there is a secret.
func Webhook(address, secret string) Sender {
	return func(ctx context.Context, m Message) error {
		body, err := m.Event.MarshalJSON()
		if err != nil {
			return err
		}
		now, header := time.Now(), http.Header{}
		header.Set(webhooks.HeaderWebhookID, m.Event.ID)
		header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		if secret != "" {
			signature, err := sign(secret, m.Event.ID, now, body)
			if err != nil {
				return err
			}
			header.Set(webhooks.HeaderWebhookSignature, signature)
		}
		return post(ctx, address, header, body)
	}
}

// sign decodes the secret as a receiver's library does: as base64, after an optional whsec_. A secret that is neither
// prefixed nor base64 is used as a raw key.
func sign(secret, id string, at time.Time, body []byte) (string, error) {
	signer, err := webhooks.NewWebhook(secret)
	if err != nil && !strings.HasPrefix(secret, "whsec_") {
		signer, err = webhooks.NewWebhookRaw([]byte(secret))
	}
	if err != nil {
		return "", errors.New("notifications.webhook_secret is not base64 after whsec_")
	}
	return signer.Sign(id, at, body)
}
