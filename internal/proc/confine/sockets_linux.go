package confine

import (
	"encoding/binary"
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
	// resets receive the packets with which the command's loopback refuses a connection.
	resets []resetSocket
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
	s.watchResets()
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

// A resetSocket is a raw socket, whose packets have their TCP header at an offset.
type resetSocket struct {
	fd     int
	offset uint32
}

// watchResets opens raw sockets that keep only the resets which answer a first packet. They serve only to explain a
// failure, so errors are ignored.
func (s *Sockets) watchResets() {
	const sequenceAt, flagsAt, resetAndAck = 4, 13, 0x14
	for family, offset := range map[int]uint32{unix.AF_INET: 20, unix.AF_INET6: 0} {
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
		if err != nil {
			continue
		}
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: offset + flagsAt},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: resetAndAck, Jf: 3},
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset + sequenceAt},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: 0, Jf: 1},
			{Code: unix.BPF_RET, K: offset + flagsAt},
			{Code: unix.BPF_RET, K: 0},
		}
		if unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}) != nil {
			closeDescriptors(fd)
			continue
		}
		s.resets = append(s.resets, resetSocket{fd, offset})
	}
}

// Close closes the sockets. It returns the ports that the command tried in vain, and on which the machine listens.
func (s *Sockets) Close() (missed []uint16) {
	s.CloseListeners()
	for _, socket := range s.resets {
		var packet [64]byte
		for n, _ := unix.Read(socket.fd, packet[:]); n > 0; n, _ = unix.Read(socket.fd, packet[:]) {
			missed = append(missed, binary.BigEndian.Uint16(packet[socket.offset:]))
		}
		closeDescriptors(socket.fd)
	}
	if len(missed) == 0 {
		return nil
	}
	slices.Sort(missed)
	listening := listeningPorts()
	return slices.DeleteFunc(slices.Compact(missed), func(port uint16) bool { return !listening[port] })
}

// listeningPorts returns the TCP ports on which something listens in the main thread's network, which is the machine's.
func listeningPorts() map[uint16]bool {
	const addressAt, stateAt, listening = 1, 3, "0A"
	ports := map[uint16]bool{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > stateAt && fields[stateAt] == listening {
				var port uint16
				_, hex, _ := strings.Cut(fields[addressAt], ":")
				_, _ = fmt.Sscanf(hex, "%X", &port)
				ports[port] = true
			}
		}
	}
	return ports
}
