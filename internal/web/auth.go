package web

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const (
	metricsPath = "/metrics"
	healthPath  = "/healthz"

	// maxFormBytes limits the size of a request's body, and with it the length of a reason or an answer.
	maxFormBytes = 256 << 10

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// ServeHTTP serves only requests that present a secret: the scrape token for the metrics and the health check, and the
// secret path for the dashboard.
//
// The dashboard's secret is in the path and never in a cookie, because a browser sends a host's cookies to every port,
// including that of a server that an agent has started.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)

	first, _, inFolder := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case r.URL.Path == metricsPath || r.URL.Path == healthPath:
		if !equalSecrets(r.Header.Get("Authorization"), "Bearer "+s.options.ScrapeToken) || s.options.ScrapeToken == "" {
			header.Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Send the scrape token as `Authorization: Bearer TOKEN`. `landfall web` names its file.", http.StatusUnauthorized)
			return
		}
		s.monitoring.ServeHTTP(w, r)
	case !s.isAllowedHost(r.Host):
		http.Error(w, "The dashboard does not answer to this host name. Allow it with `landfall web --host NAME`.", http.StatusMisdirectedRequest)
	case !equalSecrets(first, s.secret):
		http.Error(w, "Open the link that `landfall web` printed. The link changes each time that command starts.", http.StatusForbidden)
	case !inFolder:
		http.Redirect(w, r, s.Path(), http.StatusSeeOther)
	default:
		s.dashboard.ServeHTTP(w, r)
	}
}

func equalSecrets(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// isAllowedHost reports whether a Host header is an IP address, localhost or one of Options.Hosts. Refusing other names
// prevents DNS rebinding, which needs a name that the attacker controls.
func (s *Server) isAllowedHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	is := func(known string) bool { return strings.EqualFold(known, name) }
	_, err := netip.ParseAddr(name)
	return err == nil || is("localhost") || slices.ContainsFunc(s.options.Hosts, is)
}
