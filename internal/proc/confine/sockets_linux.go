package confine

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// proxyPort returns where a command finds the proxy. No known service uses it, and it is below the ports that the kernel hands out.
func proxyPort(ports []Address) uint16 {
	port := uint16(29471)
	for slices.Contains(ports, Address{Localhost, port}) {
		port++
	}
	return port
}

// Sockets are the supervisor's sockets in a command's network. A socket stays in the namespace in which it was made,
// whoever holds it, so no process is needed in there to relay.
type Sockets struct {
	// Listeners are descriptors for Gateway.Adopt, and To says what each is for.
	Listeners []int
	To        []Address
	// refused and accepted see how the command's loopback answers its connections.
	refused, accepted answers
}

// open brings up the loopback of this thread's network, and listens for the proxy and the ports. It returns lines for the
// hosts file, which lead the ports' names to those listeners, and the machine's own name to the loopback.
func (s *Sockets) open(ports []Address) (hosts string, _ error) {
	control, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer closeDescriptors(control)
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(control, unix.SIOCSIFFLAGS, request); err != nil {
		return "", errors.Wrap(err, "bring up the loopback")
	}
	s.refused, s.accepted = watchAnswers(flagReset), watchAnswers(flagSyn)
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	err = s.listen(netip.AddrPortFrom(loopback, proxyPort(ports)), Address{})
	if name, _ := os.Hostname(); name != "" && !slices.ContainsFunc(ports, func(to Address) bool { return strings.EqualFold(to.Host, name) }) {
		hosts = "127.0.0.1 " + Localhost + "\n127.0.0.1 " + name + "\n"
	}
	known := map[string]netip.Addr{Localhost: loopback}
	for _, to := range ports {
		ip, ok := known[to.Host]
		if !ok {
			if ip, _ = netip.ParseAddr(to.Host); ip.Is4() {
				err = errors.CombineErrors(err, addAddress(control, len(known), ip))
			} else {
				ip = netip.AddrFrom4([4]byte{127, 1, 0, byte(len(known))})
				hosts += ip.String() + " " + to.Host + "\n"
			}
			known[to.Host] = ip
		}
		err = errors.CombineErrors(err, s.listen(netip.AddrPortFrom(ip, to.Port), to))
		if to.Host == Localhost {
			_ = s.listen(netip.AddrPortFrom(netip.IPv6Loopback(), to.Port), to) // IPv6 may be turned off.
		}
	}
	return hosts, err
}

// addAddress gives the loopback a further address.
func addAddress(control, alias int, ip netip.Addr) error {
	request, _ := unix.NewIfreq(fmt.Sprint("lo:", alias))
	return errors.Wrapf(errors.Join(request.SetInet4Addr(ip.AsSlice()), unix.IoctlIfreq(control, unix.SIOCSIFADDR, request)), "add %s", ip)
}

func (s *Sockets) listen(at netip.AddrPort, to Address) error {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		closeDescriptors(fd)
		return errors.Wrapf(err, "listen on %s", at)
	}
	s.Listeners, s.To = append(s.Listeners, fd), append(s.To, to)
	return nil
}

// CloseListeners closes the supervisor's descriptors, once they have been passed on.
func (s *Sockets) CloseListeners() {
	closeDescriptors(s.Listeners...)
	s.Listeners = nil
}

// Close closes the sockets. It returns the ports that the command tried only in vain, and on which the machine listens.
func (s *Sockets) Close() (missed []uint16) {
	s.CloseListeners()
	refused, accepted := s.refused.close(), s.accepted.close()
	if len(refused) == 0 {
		return nil
	}
	listening := listeningPorts()
	// A test that waits for its own server is refused at first.
	return slices.DeleteFunc(refused, func(port uint16) bool { return !listening[port] || slices.Contains(accepted, port) })
}
