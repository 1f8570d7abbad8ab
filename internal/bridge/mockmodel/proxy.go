package mockmodel

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
)

// Host is a name that does not resolve, and under which the server answers those who use it as their proxy.
const Host = "model.test"

// asProxy lets a handler also be reached through a tunnel to Host. A request with a full URL needs nothing more.
func (s *Server) asProxy(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != Host+":80" {
			handler.ServeHTTP(w, r)
			return
		}
		self, err := new(net.Dialer).DialContext(r.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
		if err != nil {
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		var both sync.WaitGroup
		for to, from := range map[net.Conn]net.Conn{self: client, client: self} {
			both.Go(func() {
				_, _ = io.Copy(to, from)
				_ = to.Close()
			})
		}
		both.Wait()
	})
}
