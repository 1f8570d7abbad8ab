package proxy

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

// HTTPSPort is the port of a Host that names none.
const HTTPSPort = 443

const httpPort = 80

// A Host is an entry of a list of hosts. A name that starts with "*." stands for the names below the rest of it.
type Host confine.Address

// Matches reports whether the entry covers an address.
func (h Host) Matches(to confine.Address) bool {
	suffix, wild := strings.CutPrefix(h.Host, "*")
	return (h.Host == to.Host || wild && strings.HasSuffix(to.Host, suffix)) && h.Port == to.Port
}

// ParseHost reads an entry of sandbox.hosts.
func ParseHost(entry string) (Host, error) {
	rest, wild := strings.CutPrefix(entry, "*.")
	to, ok := parseAddress(rest, HTTPSPort)
	switch {
	case !ok:
		return Host{}, errors.WithHint(errors.Newf("%q is not a host", entry),
			`write a name with no scheme or path, as in "example.com", "*.example.com" or "example.com:8443"`)
	case IsLocal(to.Host):
		return Host{}, errors.WithHintf(errors.Newf("%q is a local address", entry), "list it, with its port, in sandbox.ports")
	case wild:
		to.Host = "*." + to.Host
	}
	return Host(to), nil
}

// ParsePort reads an entry of sandbox.ports.
func ParsePort(entry string) (confine.Address, error) {
	address := entry
	if !strings.Contains(entry, ":") {
		address = confine.Localhost + ":" + entry
	}
	to, ok := parseAddress(address, 0)
	if !ok || to.Port == 0 || strings.Contains(to.Host, ":") {
		return to, errors.WithHint(errors.Newf("%q is not a port", entry),
			`write a number from 1 to 65535, or a name or IPv4 address with one, as in 5432 or "db.internal:5432"`)
	}
	return to, nil
}

// AddressOf returns the address of an HTTP or HTTPS URL.
func AddressOf(link string) (_ confine.Address, ok bool) {
	parsed, err := url.Parse(link)
	if err != nil {
		return confine.Address{}, false
	}
	usual, known := map[string]uint16{"http": httpPort, "https": HTTPSPort, "ws": httpPort, "wss": HTTPSPort}[parsed.Scheme]
	to, ok := parseAddress(parsed.Host, usual)
	return to, ok && known
}

const maxHostName = 253

var hostName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`) })

// parseAddress reads a host with an optional port. It gives each host one spelling, so that addresses can be compared.
func parseAddress(text string, usualPort uint16) (_ confine.Address, ok bool) {
	to := confine.Address{Host: strings.Trim(text, "[]"), Port: usualPort}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return to, false
		}
		to = confine.Address{Host: host, Port: uint16(number)}
	}
	to.Host = strings.TrimSuffix(strings.ToLower(to.Host), ".")
	ip, err := netip.ParseAddr(to.Host)
	switch ip = ip.Unmap(); {
	case err != nil:
		return to, len(to.Host) <= maxHostName && hostName().MatchString(to.Host)
	case ip == netip.IPv6Loopback() || ip == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || ip.IsUnspecified():
		to.Host = confine.Localhost
	default:
		to.Host = ip.WithZone("").String()
	}
	return to, true
}

// IsLocal reports whether a host, as it is written, is one that only sandbox.ports can allow.
func IsLocal(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == confine.Localhost || strings.HasSuffix(host, "."+confine.Localhost) || err == nil && isLocalIP(ip)
}

// isLocalIP reports whether an address is the machine's loopback, link-local or a cloud's metadata service. Such
// services trust whoever can reach them. Private networks are not included, since companies keep their registries there.
func isLocalIP(ip netip.Addr) bool {
	switch ip = ip.Unmap().WithZone(""); ip.String() {
	case "fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16":
		return true
	default:
		return !ip.IsGlobalUnicast() || ip.Is4() && ip.As4()[0] == 0
	}
}
