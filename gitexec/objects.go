package gitexec

import (
	"bufio"
	"context"
	"crypto/sha1" //nolint:gosec // git's object ids
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// validSHA reports whether s is the full id of an object, which also makes it safe to use as an argument.
func validSHA(s events.SHA) bool {
	return (len(s) == 2*sha1.Size || len(s) == 2*sha256.Size) && strings.Trim(string(s), "0123456789abcdef") == ""
}

func appendRawSHA(to []byte, s events.SHA) []byte {
	to, _ = hex.AppendDecode(to, []byte(s))
	return to
}

type objectType string

const (
	blobType   objectType = "blob"
	treeType   objectType = "tree"
	commitType objectType = "commit"
)

// maxMetadata is the size of the largest commit or tree object that is read.
const maxMetadata = 64 << 20

// objectFormat is the repository's hash function: sha1 or sha256.
type objectFormat string

func (f objectFormat) hash() hash.Hash {
	if f == "sha256" {
		return sha256.New()
	}
	return sha1.New() //nolint:gosec // git's object ids
}

// id computes an object's id without storing it.
func (f objectFormat) id(kind objectType, size int64, content io.Reader) (events.SHA, error) {
	sum := f.hash()
	_, _ = fmt.Fprintf(sum, "%s %d\x00", kind, size)
	_, err := io.Copy(sum, content)
	return events.SHA(hex.EncodeToString(sum.Sum(nil))), errors.WithStack(err)
}

type object struct {
	sha  events.SHA
	kind objectType
	size int64
	data []byte
}

// lookUp sends one command, "info" or "contents", to `git cat-file`. It returns ErrNotFound if the object is missing.
func (r *Repo) lookUp(ctx context.Context, verb, name string) (object, error) {
	found, err := r.lookUpAll(ctx, verb, []string{name})
	if err == nil && found[0].sha == "" {
		err = notFound(name)
	}
	return found[0], err
}

// lookUpAll is lookUp for several names; the result for a missing object is the zero value. It writes all the requests
// before it reads an answer, so they must fit in a pipe's buffer.
func (r *Repo) lookUpAll(ctx context.Context, verb string, names []string) ([]object, error) {
	found := make([]object, len(names))
	var request strings.Builder
	for _, name := range names {
		if name == "" || strings.ContainsAny(name, "\r\n\x00") {
			return found, notFound(name)
		}
		request.WriteString(verb + " " + name + "\n")
	}
	return found, r.reader.do(ctx, func() error {
		_, err := io.WriteString(r.reader.in, request.String())
		for i := 0; err == nil && i < len(found); i++ {
			found[i], err = readObject(r.reader.out, verb == "contents")
		}
		return errors.WithStack(err)
	})
}

func readObject(out *bufio.Reader, withData bool) (found object, err error) {
	header, err := out.ReadString('\n')
	if err != nil || strings.HasSuffix(header, " missing\n") || strings.HasSuffix(header, " ambiguous\n") {
		return found, err
	}
	fields := strings.Fields(header)
	if len(fields) != 3 {
		return found, errors.Newf("unexpected answer %q", header)
	}
	found = object{sha: events.SHA(fields[0]), kind: objectType(fields[1])}
	found.size, err = strconv.ParseInt(fields[2], 10, 64)
	if err != nil || !withData {
		return found, err
	}
	found.data = make([]byte, found.size+1)
	_, err = io.ReadFull(out, found.data)
	found.data = found.data[:found.size]
	return found, err
}

// ReadBlobs calls see for each blob in order, with its index and content. For a blob of more than limit bytes, tooLarge
// is set instead.
func (r *Repo) ReadBlobs(ctx context.Context, shas []events.SHA, limit int64, see func(i int, data []byte, tooLarge bool)) error {
	const atOnce = 100
	for first := 0; first < len(shas); first += atOnce {
		var names, small []string
		for _, sha := range shas[first:min(first+atOnce, len(shas))] {
			names = append(names, string(sha))
		}
		infos, err := r.lookUpAll(ctx, "info", names)
		if err != nil {
			return err
		}
		for i, info := range infos {
			if info.kind != blobType {
				return notFound(names[i])
			}
			if info.size <= limit {
				small = append(small, names[i])
			}
		}
		blobs, err := r.lookUpAll(ctx, "contents", small)
		if err != nil {
			return err
		}
		for i, info := range infos {
			if info.size > limit {
				see(first+i, nil, true)
				continue
			}
			see(first+i, blobs[0].data, false)
			blobs = blobs[1:]
		}
	}
	return nil
}

func (r *Repo) read(ctx context.Context, kind objectType, sha events.SHA, limit int64) ([]byte, error) {
	if !validSHA(sha) {
		return nil, notFound(string(sha))
	}
	found, err := r.lookUp(ctx, "info", string(sha))
	switch {
	case err != nil:
		return nil, err
	case found.kind != kind:
		return nil, mark(errors.Newf("%s is a %s, not a %s", sha, found.kind, kind), ErrNotFound)
	case found.size > limit:
		return nil, mark(errors.Newf("%s %s has %d bytes, over the limit of %d", kind, sha, found.size, limit), ErrTooLarge)
	}
	found, err = r.lookUp(ctx, "contents", string(sha))
	return found.data, err
}

// ReadBlob returns a blob, or ErrTooLarge if it has more than limit bytes.
func (r *Repo) ReadBlob(ctx context.Context, sha events.SHA, limit int64) ([]byte, error) {
	const smallBlob = 16 << 10
	if data, ok := r.blobs.get(sha); ok && int64(len(data)) <= limit {
		return slices.Clone(data), nil
	}
	data, err := r.read(ctx, blobType, sha, limit)
	if err == nil && len(data) <= smallBlob {
		r.blobs.put(sha, slices.Clone(data), 8*len(data))
	}
	return data, err
}

func (r *Repo) write(ctx context.Context, kind objectType, data []byte) (events.SHA, error) {
	writer := r.writers[kind]
	var answer string
	err := writer.do(ctx, func() (err error) {
		if err = writer.writeSpool(data); err == nil {
			answer, err = writer.ask(spoolPath + "\n")
		}
		return err
	})
	return events.SHA(answer), err
}

// WriteBlob stores data as a blob, without any filter or conversion of line ends.
func (r *Repo) WriteBlob(ctx context.Context, data []byte) (events.SHA, error) {
	return r.write(ctx, blobType, data)
}
