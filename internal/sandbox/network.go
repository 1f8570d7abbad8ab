package sandbox

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
	"landfall/internal/proxy"
)

// MaxPorts bounds sandbox.ports. It leaves room for the registries and the model's service that are on loopback.
const MaxPorts = 64

// A network is what every command may reach.
type network struct {
	hosts      []proxy.Host
	ports      []confine.Address
	registries *registries
	upstream   proxy.Upstream
}

func (s *Sandbox) newNetwork() (*network, error) {
	n := &network{registries: s.findRegistries(), upstream: proxy.UpstreamOf(s.user.env)}
	for _, entry := range s.policy.Hosts {
		host, err := proxy.ParseHost(entry)
		if err != nil {
			return nil, errors.Wrap(err, "sandbox.hosts")
		}
		n.hosts = append(n.hosts, host)
	}
	for _, entry := range s.policy.Ports {
		port, err := proxy.ParsePort(string(entry))
		if err != nil {
			return nil, errors.Wrap(err, "sandbox.ports")
		}
		n.ports = append(n.ports, port)
	}
	return n, nil
}

// forCommand returns the network of one command, which may also reach the services at some URLs.
func (n *network) forCommand(services []string, refused func(proxy.Refusal)) *confine.Network {
	p := n.proxyFor(services, refused)
	all := slices.Concat(addressesOf(services), n.registries.named)
	for _, host := range n.hosts {
		all = append(all, confine.Address(host))
	}
	return &confine.Network{
		Ports: p.Ports, Serve: p.Serve, Missed: func(to confine.Address) { refused(proxy.Refusal{Address: to, Local: true}) },
		PlainHTTP: slices.ContainsFunc(all, func(to confine.Address) bool { return to.Port != proxy.HTTPSPort && !slices.Contains(p.Ports, to) }),
	}
}

func addressesOf(links []string) (all []confine.Address) {
	for _, link := range links {
		if to, ok := proxy.AddressOf(link); ok {
			all = append(all, to)
		}
	}
	return all
}

func (n *network) proxyFor(services []string, refused func(proxy.Refusal)) *proxy.Proxy {
	own := addressesOf(services)
	// Programs do not use a proxy for the loopback, so what the operator's settings name there is forwarded.
	var ports []confine.Address
	for i, to := range slices.Concat(n.ports, own, n.registries.named) {
		if (i < len(n.ports) || to.Host == confine.Localhost) && !slices.Contains(ports, to) && len(ports) < confine.MaxPorts {
			ports = append(ports, to)
		}
	}
	return &proxy.Proxy{Ports: ports, Upstream: n.upstream, Refused: refused, Allows: func(ctx context.Context, to confine.Address) bool {
		return slices.Contains(own, to) || slices.ContainsFunc(n.hosts, func(h proxy.Host) bool { return h.Matches(to) }) || n.registries.include(ctx, to)
	}}
}

// noNamespaces explains the operator's choice on a machine that has no namespaces.
func noNamespaces(cause error) error {
	return errors.WithHint(errors.Wrap(cause, "the sandbox cannot close the network on this machine"),
		"either allow user namespaces: "+confine.HowToAllowNamespaces()+
			"\nor leave the network open, so that agents and tests can send what they read anywhere, with this under [sandbox] in landfall.toml:"+
			"\nnetwork = \"open\"")
}
