//go:build outside && linux

package deploy_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	nobody         = 65534
	shippedProfile = "/usr/share/landfall/apparmor/landfall"
)

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, output)
	return string(output)
}

// publicDir returns a folder, outside the checkout, that any user can enter.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "landfall-install-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// requireDemo checks that the binary is static, and runs the demo with an empty home folder as a user other than root.
func requireDemo(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	assert.False(t, slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), "it is not static")

	home := publicDir(t)
	demo := exec.Command(binary, "demo", "tally")
	demo.Dir, demo.Env = home, []string{"HOME=" + home, "PATH=/usr/local/bin:/usr/bin:/bin"}
	if os.Getuid() == 0 {
		require.NoError(t, os.Chown(home, nobody, nobody))
		demo.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	run(t, demo)
	history := exec.Command("git", "-C", "tally", "log", "--first-parent", "--format=%s")
	history.Dir, history.Env, history.SysProcAttr = demo.Dir, demo.Env, demo.SysProcAttr
	assert.Contains(t, run(t, history), "\nLand ")
}

func TestOutsideTheDemoRunsFromEveryKindOfInstall(t *testing.T) {
	dir := publicDir(t)
	sh := func(script string) string {
		cmd := exec.Command("sh", "-ec", "umask 022; "+script)
		cmd.Dir = dir
		return run(t, cmd)
	}
	// Without -trimpath, the libraries that the other tests compiled are not compiled again.
	run(t, exec.Command("make", "-C", "..", "dist", "TRIMPATH=false", "VERSION=v1.2.3", "DIST="+dir, "TARGETS=linux/"+runtime.GOARCH))
	assert.Equal(t, 2, strings.Count(sh("sha256sum --check SHA256SUMS"), ": OK"))

	sh("mkdir archive; tar -xzf landfall-v1.2.3-linux-*.tar.gz -C archive --strip-components 1")
	assert.Equal(t, "landfall v1.2.3\n", sh("archive/landfall --version"))
	requireDemo(t, filepath.Join(dir, "archive/landfall"))

	assert.Equal(t, "1.2.3\n", sh("dpkg-deb --extract *.deb root; dpkg-deb --field *.deb Version"))
	assert.FileExists(t, filepath.Join(dir, "root/usr/lib/systemd/user/landfall@.service"))
	assert.Contains(t, sh("cat root"+shippedProfile), "profile landfall /usr/bin/landfall flags=(unconfined) {\n  userns,\n")
	assert.NoDirExists(t, filepath.Join(dir, "root/etc"), "only postinst may put the profile where AppArmor reads it")
	sh("dpkg-deb --control *.deb control; test -x control/postinst; test -x control/prerm")
	requireDemo(t, filepath.Join(dir, "root/usr/bin/landfall"))

	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	run(t, exec.Command("git", "clone", "--quiet", "file://"+checkout, filepath.Join(dir, "clone")))
	sh("make -C clone build")
	requireDemo(t, filepath.Join(dir, "clone/bin/landfall"))
}

// With DPKG_ROOT set, the scripts change only that folder and load nothing.
func TestOutsideThePackageInstallsTheProfileOnlyWhereAppArmorCanReadIt(t *testing.T) {
	root := t.TempDir()
	abi, profile := filepath.Join(root, "etc/apparmor.d/abi"), filepath.Join(root, "etc/apparmor.d/landfall")
	linkAfter := func(script, action string) string {
		cmd := exec.Command("debian/"+script, action)
		cmd.Env = append(os.Environ(), "DPKG_ROOT="+root)
		assert.Empty(t, run(t, cmd))
		target, _ := os.Readlink(profile)
		return target
	}
	assert.Empty(t, linkAfter("postinst", "configure"), "without AppArmor")
	assert.Empty(t, linkAfter("prerm", "remove"))

	require.NoError(t, os.MkdirAll(abi, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(abi, "3.0"), nil, 0o644))
	assert.Empty(t, linkAfter("postinst", "configure"), "with an older AppArmor")

	require.NoError(t, os.WriteFile(filepath.Join(abi, "4.0"), nil, 0o644))
	assert.Equal(t, shippedProfile, linkAfter("postinst", "configure"))
	assert.Equal(t, shippedProfile, linkAfter("prerm", "upgrade"))
	assert.Equal(t, shippedProfile, linkAfter("postinst", "configure"))
	assert.Empty(t, linkAfter("prerm", "remove"))

	require.NoError(t, os.WriteFile(profile, nil, 0o644))
	assert.Empty(t, linkAfter("postinst", "configure"), "with the administrator's own profile")
	linkAfter("prerm", "remove")
	assert.FileExists(t, profile)
}

func TestOutsideSystemdAcceptsTheUnits(t *testing.T) {
	for _, unit := range []string{"landfall", "landfall-worker"} {
		verify := exec.Command("systemd-analyze", "--user", "verify", "systemd/"+unit+"@tmp.service")
		verify.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+t.TempDir())
		// An unknown key only causes a warning, so the exit code is not enough.
		assert.NotContains(t, run(t, verify), unit+"@")
	}
}

func TestOutsideTheLaunchdJobIsAPropertyList(t *testing.T) {
	const show = `import plistlib, sys; job = plistlib.load(open(sys.argv[1], "rb")); print(job["Label"], job["ProgramArguments"][-1])`
	assert.Equal(t, "landfall exec landfall drive --loop\n", run(t, exec.Command("python3", "-c", show, "launchd/landfall.plist")))
}
