package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/events/log/natsretry"
	"landfall/internal/broker"
	"landfall/lanes"
)

func password(user string) string { return user + "-secret" }

// writeCertificate writes a self-signed certificate for 127.0.0.1, and its key.
func writeCertificate(t testing.TB, certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

// startNATS starts a JetStream server in this process, and returns its address.
func startNATS(t *testing.T, config string) string {
	var opts server.Options
	require.NoError(t, opts.ProcessConfigString(fmt.Sprintf("jetstream {store_dir: %q}\n%s", t.TempDir(), config)))
	opts.Host, opts.Port, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
	opts.TLSTimeout, opts.AuthTimeout = waitTimeout.Seconds(), waitTimeout.Seconds()
	srv, err := server.NewServer(&opts)
	require.NoError(t, err)
	srv.Start()
	t.Cleanup(srv.WaitForShutdown)
	t.Cleanup(srv.Shutdown)
	require.True(t, srv.ReadyForConnections(waitTimeout))
	return srv.Addr().String()
}

// An nkey is a NATS key pair, with its public key and seed.
type nkey struct {
	nkeys.KeyPair
	public string
	seed   []byte
}

func newNkey(t *testing.T, kind nkeys.PrefixByte) (key nkey) {
	var err error
	key.KeyPair, err = nkeys.CreatePair(kind)
	require.NoError(t, err)
	key.public, err = key.PublicKey()
	require.NoError(t, err)
	key.seed, err = key.Seed()
	require.NoError(t, err)
	return key
}

func (k nkey) sign(t *testing.T, claims jwt.Claims) string {
	token, err := claims.Encode(k.KeyPair)
	require.NoError(t, err)
	return token
}

// issueCreds writes a user's .creds file, and returns the configuration of a server that trusts its issuer.
func issueCreds(t *testing.T, path string) (config string) {
	operator, user := newNkey(t, nkeys.PrefixByteOperator), newNkey(t, nkeys.PrefixByteUser)
	system, account := newNkey(t, nkeys.PrefixByteAccount), newNkey(t, nkeys.PrefixByteAccount)
	creds, err := jwt.FormatUserConfig(account.sign(t, jwt.NewUserClaims(user.public)), user.seed)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, creds, 0o600))
	rights := jwt.NewAccountClaims(account.public)
	rights.Limits.DiskStorage, rights.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	return fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}\n",
		operator.sign(t, jwt.NewOperatorClaims(operator.public)),
		system.public, operator.sign(t, jwt.NewAccountClaims(system.public)), account.public, operator.sign(t, rights))
}

// mutualTLS writes server.crt and client.crt with their keys, and returns the configuration of a server that requires
// client.crt.
func mutualTLS(t *testing.T, dir string) (config string) {
	for _, name := range []string{"server", "client"} {
		writeCertificate(t, filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"))
	}
	return fmt.Sprintf("tls {cert_file: '%[1]s/server.crt', key_file: '%[1]s/server.key', ca_file: '%[1]s/client.crt', verify: true}\n", dir)
}

func TestAStoryLandsWithCredsAndAClientCertificateThatNoAgentCanRead(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	home := filepath.Join(site.Dir, "home")
	address := startNATS(t, issueCreds(t, filepath.Join(home, "user.creds"))+mutualTLS(t, home))
	require.NoError(t, site.Configure(fmt.Sprintf(
		"sandbox.readable = ['%s', '~']\nnats = {url = 'tls://%s', creds = '~/user.creds', ca = '~/server.crt', cert = '~/client.crt', key = '../home/client.key'}", site.Dir, address)))
	require.NoError(t, site.Write("worker.sh",
		`for file in user.creds client.crt client.key; do cat ~/$file && echo $file >>"$OUT/read"; done; deliver`))
	site.queue("S-1")
	site.mustRun("landfall", "drive")
	site.checkLandedOnce("S-1")
	assert.Equal(t, "client.crt\n", site.mustRun("cat", site.Out("read")))
}

func TestCredentialsThatFailSayWhichSettingToFix(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	user := newNkey(t, nkeys.PrefixByteUser)
	require.NoError(t, os.WriteFile(file("user.nk"), append(user.seed, '\n'), 0o600))
	require.NoError(t, os.WriteFile(file("other.nk"), newNkey(t, nkeys.PrefixByteUser).seed, 0o600))
	issueCreds(t, file("other.creds"))
	byNkey := startNATS(t, mutualTLS(t, dir)+fmt.Sprintf("authorization {users: [{nkey: %s}]}", user.public))
	good := broker.Options{URL: "tls://" + byNkey, Creds: file("user.nk"), CA: file("server.crt"), Cert: file("client.crt"), Key: file("client.key")}
	conn, err := broker.Connect(t.Context(), good)
	require.NoError(t, err)
	conn.Close()

	for name, c := range map[string]struct {
		damage func(*broker.Options)
		hint   string
	}{
		"no login":            {func(o *broker.Options) { o.Creds = "" }, "or nats.creds"},
		"another nkey":        {func(o *broker.Options) { o.Creds = file("other.nk") }, "or nats.creds"},
		"another issuer":      {func(o *broker.Options) { o.Creds = file("other.creds") }, "or nats.creds"},
		"a TLS key as creds":  {func(o *broker.Options) { o.Creds = file("client.key") }, "name a user's .creds file"},
		"another authority":   {func(o *broker.Options) { o.CA = file("client.crt") }, "set nats.ca"},
		"no certificate":      {func(o *broker.Options) { o.Cert, o.Key = "", "" }, "set nats.cert"},
		"another certificate": {func(o *broker.Options) { o.Cert, o.Key = file("server.crt"), file("server.key") }, "set nats.cert"},
	} {
		opts := good
		c.damage(&opts)
		_, err := broker.Connect(t.Context(), opts)
		assert.Contains(t, errors.FlattenHints(err), c.hint, "%s: %v", name, err)
	}
}

// startNATSWithAccounts starts a server with the accounts of deploy/nats, and returns a connection for the daemon and one for a worker.
func startNATSWithAccounts(t *testing.T) (daemon, worker *nats.Conn) {
	accounts, err := os.ReadFile("../../deploy/nats/accounts.conf")
	require.NoError(t, err)
	address := startNATS(t, fmt.Sprintf("DAEMON_PASSWORD: %q\nWORKER_PASSWORD: %q\nSUBSCRIBER_PASSWORD: %q\n%s",
		password("daemon"), password("worker"), password("subscriber"), accounts))
	connect := func(user string) *nats.Conn {
		conn, err := broker.Connect(t.Context(), broker.Options{URL: "nats://" + user + ":" + password(user) + "@" + address})
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		return conn.NATS()
	}
	daemon = connect("daemon")
	_, err = log.Open(t.Context(), daemon, log.Options{Project: "p"})
	require.NoError(t, err)
	return daemon, connect("worker")
}

func TestAWorkersCredentialsPublishOnlyItsLanesEvents(t *testing.T) {
	t.Parallel()
	daemon, worker := startNATSWithAccounts(t)
	var want []string
	for _, data := range events.Catalog() {
		subject := "landfall.p.events." + string(data.Type())
		require.NoError(t, worker.Publish(subject, nil))
		if slices.Contains(lanes.WorkerProcessEvents(), data.Type()) {
			want = append(want, subject)
		}
	}
	// Once this one is stored, so are those before it.
	_, err := worker.Request(want[0], nil, waitTimeout)
	require.NoError(t, err)
	js, err := daemon.JetStream()
	require.NoError(t, err)
	info, err := js.StreamInfo("landfall-events-p", &nats.StreamInfoRequest{SubjectsFilter: ">"})
	require.NoError(t, err)
	assert.ElementsMatch(t, want, slices.Collect(maps.Keys(info.State.Subjects)))
}

func TestADenialFailsOnlyTheRequestThatWasDenied(t *testing.T) {
	t.Parallel()
	_, worker := startNATSWithAccounts(t)
	l, err := natsretry.New(worker, 0)
	require.NoError(t, err)
	const denied = "$JS.API.STREAM.PURGE.OBJ_landfall-blobs-p"
	// An election leaves a request unanswered, while another on its connection is denied.
	tries := 0
	require.NoError(t, l.Do(t.Context(), waitTimeout, func(context.Context) error {
		tries++
		switch tries {
		case 1, 3:
			return errors.Join(context.DeadlineExceeded, worker.Publish(denied, nil), worker.Flush())
		case 2:
			return context.DeadlineExceeded
		}
		return nil
	}))
	require.ErrorContains(t, l.Do(t.Context(), 100*time.Millisecond, func(ctx context.Context) error {
		_, err := worker.RequestWithContext(ctx, denied, nil)
		return errors.Join(err, worker.Flush())
	}), "does not allow this with these credentials")
}

func TestAWorkerStoresABlobAgainWithinItsPermissions(t *testing.T) {
	t.Parallel()
	daemon, worker := startNATSWithAccounts(t)
	l, err := log.Open(t.Context(), worker, log.Options{Project: "p"})
	require.NoError(t, err)
	digest, err := l.PutBlob(t.Context(), []byte("ok"))
	require.NoError(t, err)
	js, err := daemon.JetStream()
	require.NoError(t, err)
	require.NoError(t, js.PurgeStream("OBJ_landfall-blobs-p", &nats.StreamPurgeRequest{Subject: "$O.*.C.>"}))

	_, err = l.PutBlob(t.Context(), []byte("ok"))
	require.NoError(t, err)
	content, err := l.Blob(t.Context(), digest)
	require.NoError(t, err)
	assert.Equal(t, "ok", string(content))
	assert.NoError(t, worker.LastError())
}
