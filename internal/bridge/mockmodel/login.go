package mockmodel

import (
	"encoding/base64"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"landfall/events"
)

// The tokens of a subscription, as Subscribe writes them and as the mock renews them.
const (
	AccessToken         = "sk-ant-oat01-mock-first-access"
	RefreshToken        = "sk-ant-ort01-mock-first-refresh"
	RenewedRefreshToken = "mock-renewed-refresh-token"
)

// Subscribe is like Environ, but logs the program in to a subscription and gives
// it no key. It returns the login file too. Claude Code's login is valid. Codex's
// has expired, and can be renewed once. The other two programs would call their
// vendors' own servers.
func (s *Server) Subscribe(t testing.TB, bridge events.Bridge) (environ []string, login string) {
	t.Helper()
	home, environ := s.home(t, s.URL)
	switch bridge {
	case "claude":
		login = filepath.Join(home, ".claude/.credentials.json")
		write(t, login, encode(object{"claudeAiOauth": object{
			"accessToken": AccessToken, "refreshToken": RefreshToken, "expiresAt": time.Now().Add(time.Hour).UnixMilli(),
			"scopes": []string{"user:inference"}, "subscriptionType": "max",
		}}))
	case "codex":
		login = filepath.Join(home, ".codex/auth.json")
		expired := webToken(time.Now().Add(-time.Hour))
		write(t, login, encode(object{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": object{
			"id_token": expired, "access_token": expired, "refresh_token": RefreshToken, "account_id": "mock",
		}}))
		write(t, filepath.Join(home, ".codex/config.toml"), codexConfig(s.URL, "requires_openai_auth = true"))
		environ = append(environ, "CODEX_REFRESH_TOKEN_URL_OVERRIDE="+s.URL+"/oauth/token")
	default:
		t.Fatalf("the mock has no subscription for %s", bridge)
	}
	return environ, login
}

// renew accepts a refresh token only once, as real providers do.
func (s *Server) renew(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if s.renewals.Add(1) > 1 {
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, encode(object{"error": object{"code": "refresh_token_reused"}}))
		return
	}
	token := webToken(time.Now().Add(time.Hour))
	_, _ = io.WriteString(w, encode(object{"id_token": token, "access_token": token, "refresh_token": RenewedRefreshToken}))
}

// Renewals counts the attempts to renew a login.
func (s *Server) Renewals() int { return int(s.renewals.Load()) }

func webToken(expiry time.Time) string {
	claims := object{"exp": expiry.Unix(), "https://api.openai.com/auth": object{"chatgpt_plan_type": "plus", "chatgpt_account_id": "mock"}}
	part := func(o object) string { return base64.RawURLEncoding.EncodeToString([]byte(encode(o))) }
	return part(object{"alg": "none"}) + "." + part(claims) + ".mock"
}
