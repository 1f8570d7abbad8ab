#!/bin/sh
# dist.sh VERSION FOLDER OS/ARCH...: builds the release into FOLDER. `make dist` runs it, in the repository's root.
set -eu
umask 022
version=$1 out=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
made=

# Debian wants a digit first, and reads a hyphen as the start of its own revision.
case $version in
v[0-9]*.*) deb_version=${version#v} ;;
*) deb_version=0.0.0+$version ;;
esac
deb_version=$(printf %s "$deb_version" | tr -c 'A-Za-z0-9.+' +)

# Store the files as root's. Otherwise, when root unpacks them, they belong to whoever has the builder's user id on
# that machine.
case $(tar --version) in
*GNU*) as_root='--owner=0 --group=0 --numeric-owner' ;;
*) as_root='--uid 0 --gid 0 --numeric-owner' ;;
esac

# manual FOLDER: copy the documentation into FOLDER.
manual() {
	mkdir -p "$1"
	for file in README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs deploy schemas; do
		if [ -e "$file" ]; then cp -R "$file" "$1"; fi
	done
	rm -rf "$1/schemas/generate" "$1/schemas/schematest" "$1"/schemas/*.go "$1"/deploy/*.go "$1/deploy/dist.sh" "$1/deploy/debian"
}

# deb BINARY ARCH
deb() {
	root=$stage/deb-$2
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$root/usr/lib/systemd/user" "$root/usr/share/landfall/apparmor"
	cp "$1" "$root/usr/bin/"
	cp deploy/systemd/landfall*.service "$root/usr/lib/systemd/user/"
	install -m 644 deploy/apparmor/landfall "$root/usr/share/landfall/apparmor/"
	install -m 755 deploy/debian/postinst deploy/debian/prerm "$root/DEBIAN/"
	manual "$root/usr/share/doc/landfall"
	cat >"$root/DEBIAN/control" <<-END
		Package: landfall
		Version: $deb_version
		Architecture: $2
		Maintainer: Landfall
		Installed-Size: $(du -sk "$root/usr" | cut -f1)
		Depends: git (>= 1:2.39)
		Section: devel
		Priority: optional
		Description: runs coding agents in parallel, and merges only work that passes tests and review
	END
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/landfall_${deb_version}_$2.deb" >/dev/null
	made="$made landfall_${deb_version}_$2.deb"
}

for target; do
	os=${target%/*} arch=${target#*/}
	name=landfall-$version-$os-$arch
	manual "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath="${TRIMPATH:-true}" -ldflags "-s -w -X main.version=$version" -o "$stage/$name/landfall" ./cmd/landfall
	tar -czf "$out/$name.tar.gz" $as_root -C "$stage" "$name"
	made="$made $name.tar.gz"
	if [ "$os" != linux ]; then
		continue
	elif command -v dpkg-deb >/dev/null; then
		deb "$stage/$name/landfall" "$arch"
	else
		echo "no .deb for $arch: dpkg-deb is not installed" >&2
	fi
done

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum $made; else shasum -a 256 $made; fi >SHA256SUMS
cat SHA256SUMS
