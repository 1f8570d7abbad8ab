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

	// maxFormBytes bounds a request's body, and so a reason or an answer.
	maxFormBytes = 256 << 10

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// ServeHTTP lets in only a request that shows a secret.
//
// The dashboard's secret is in the path, and never in a cookie: a browser sends
// a host's cookies to every port, so also to a server that an agent has started.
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
		http.Error(w, "Open the link that `landfall web` gave. Each start makes a new one.", http.StatusForbidden)
	case !inFolder:
		http.Redirect(w, r, s.Path(), http.StatusSeeOther)
	default:
		s.dashboard.ServeHTTP(w, r)
	}
}

func equalSecrets(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// isAllowedHost stops DNS rebinding, which needs a name that a stranger controls.
func (s *Server) isAllowedHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	is := func(known string) bool { return strings.EqualFold(known, name) }
	_, err := netip.ParseAddr(name)
	return err == nil || is("localhost") || slices.ContainsFunc(s.options.Hosts, is)
}
