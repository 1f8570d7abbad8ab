package confine

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The flags of a TCP header.
const (
	flagSyn   = 0x02
	flagReset = 0x04
	flagAck   = 0x10
)

// answers are raw sockets that keep one kind of answer to a connection's first packet, until their buffers are full.
type answers []rawSocket

// A rawSocket's packets have their TCP header at an offset.
type rawSocket struct {
	fd     int
	offset uint32
}

// watchAnswers watches this thread's network for the answers with a flag. They serve only to explain a failure, so
// errors are ignored.
func watchAnswers(flag uint32) (sockets answers) {
	const sequenceAt, flagsAt = 4, 13
	// Only the reset that answers a first packet has no sequence number.
	sequenceBits := uint32(0)
	if flag == flagReset {
		sequenceBits = ^sequenceBits
	}
	for family, offset := range map[int]uint32{unix.AF_INET: 20, unix.AF_INET6: 0} {
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
		if err != nil {
			continue
		}
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: offset + flagsAt},
			{Code: unix.BPF_ALU | unix.BPF_AND, K: flagSyn | flagReset | flagAck},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: flag | flagAck, Jf: 3},
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset + sequenceAt},
			{Code: unix.BPF_JMP | unix.BPF_JSET, K: sequenceBits, Jt: 1},
			{Code: unix.BPF_RET, K: offset + flagsAt},
			{Code: unix.BPF_RET, K: 0},
		}
		if unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}) != nil {
			closeDescriptors(fd)
			continue
		}
		sockets = append(sockets, rawSocket{fd, offset})
	}
	return sockets
}

// close closes the sockets, and returns the ports that have answered.
func (a answers) close() (ports []uint16) {
	for _, socket := range a {
		var packet [64]byte
		for n, _ := unix.Read(socket.fd, packet[:]); n > 0; n, _ = unix.Read(socket.fd, packet[:]) {
			ports = append(ports, binary.BigEndian.Uint16(packet[socket.offset:]))
		}
		closeDescriptors(socket.fd)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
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
