package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
)

// maxRetryAfter bounds how long a receiver can silence its channel with one answer.
const maxRetryAfter = time.Hour

// post sends JSON. It follows no redirect, which would hand the body and its signature to another address.
// Its error quotes nothing of the answer but the status: a receiver may echo the address, which is a secret.
func post(ctx context.Context, address string, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the address is not a URL")
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "landfall")
	client := http.Client{Timeout: Timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return errors.New(describeFailure(err))
	}
	_ = response.Body.Close()

	code := response.StatusCode
	err = errors.Newf("the receiver answered %d %s", code, http.StatusText(code))
	switch after := retryAfter(response.Header.Get("Retry-After"), time.Now()); {
	case code/100 == 2:
		return nil
	case code/100 == 3:
		return errors.Wrap(err, "redirects are not followed, so configure the final address")
	case code == http.StatusTooManyRequests || after > 0:
		return ThrottledError{err, after}
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return RejectedError{err}
	default:
		return err
	}
}

// describeFailure explains a failed request without using the text of err, because net/http's errors quote the address.
func describeFailure(err error) string {
	var errno syscall.Errno
	var network net.Error
	switch {
	case errors.HasType(err, (*net.DNSError)(nil)):
		return "the receiver's name cannot be resolved"
	case errors.HasType(err, (*tls.CertificateVerificationError)(nil)):
		return "the receiver's certificate is not trusted"
	case errors.Is(err, context.Canceled), errors.As(err, &network) && network.Timeout():
		return "the receiver did not answer in time"
	case errors.As(err, &errno):
		return "the receiver cannot be reached: " + errno.Error()
	default:
		return "the receiver did not send an HTTP response"
	}
}

// retryAfter reads the header in either of its forms: seconds, or a date.
func retryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
