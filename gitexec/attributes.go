package gitexec

import (
	"cmp"
	"context"
	"iter"
	"path"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	attributesFile = ".gitattributes"
	// In a scratch checkout, these hold the repository's own attributes and the user's.
	localAttributes  = ".git/info/attributes"
	globalAttributes = ".git/info/global-attributes"
)

// attributeFiles are the contents of attribute files, by their paths in a scratch checkout.
type attributeFiles map[string]string

// attributesFor returns the attribute files that bear on some paths: a tree's, the repository's and the user's.
func (r *Repo) attributesFor(ctx context.Context, treeish events.SHA, names []string) (attributeFiles, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return nil, err
	}
	global := cmp.Or(expandPath(config.get("core.attributesfile")), userGitFile("attributes"))
	files := attributeFiles{
		localAttributes:  readOptional(filepath.Join(r.CommonDir, "info", "attributes")) + "\n",
		globalAttributes: readOptional(absolute(r.Root, global)) + "\n",
	}
	folders := map[string]bool{".": true}
	for _, name := range names {
		addParents(folders, name)
	}
	for folder := range folders {
		name := path.Join(folder, attributesFile)
		data, err := r.ReadFile(ctx, treeish, name, maxMetadata)
		if err == nil {
			files[name] = string(data)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return files, nil
}

// mention reports whether any of the files has the text.
func (files attributeFiles) mention(text string) bool {
	for _, content := range files {
		if strings.Contains(content, text) {
			return true
		}
	}
	return false
}

// underAttributes calls use with a scratch checkout in which the files apply.
func (r *Repo) underAttributes(ctx context.Context, files attributeFiles, config settings, use func(call) error) error {
	return r.inScratch(ctx, append(settings{{"core.attributesFile", globalAttributes}}, config...), files, use)
}

// attribute returns the value that the files give an attribute, for each path that has one.
func (r *Repo) attribute(ctx context.Context, files attributeFiles, attribute string, names []string) (values map[string]string, err error) {
	if len(names) == 0 || !files.mention(attribute) {
		return nil, nil
	}
	err = r.underAttributes(ctx, files, nil, func(where call) (err error) {
		values, err = r.checkAttribute(ctx, where, attribute, names)
		return err
	})
	return values, err
}

// checkAttribute asks git for an attribute of some paths. Its value may be "set" or "unset".
func (r *Repo) checkAttribute(ctx context.Context, where call, attribute string, names []string) (map[string]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := r.run(ctx, where.feed(terminated(names)), "check-attr", "-z", "--stdin", attribute)
	values := map[string]string{}
	for fields := strings.Split(out, "\x00"); len(fields) >= 3; fields = fields[3:] {
		if fields[2] != "unspecified" {
			values[fields[0]] = fields[2]
		}
	}
	return values, err
}

// literalPattern matches just this path, in an attribute or ignore file.
func literalPattern(name string) string {
	return "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

// attributeLine gives one path an attribute, such as "merge=text".
func attributeLine(name, attribute string) string {
	return quote(literalPattern(name)) + " " + attribute + "\n"
}

// parents yields the folders above a path, from the top down.
func parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// addParents adds the folders above a path, without the top.
func addParents(folders map[string]bool, name string) {
	for dir := range parents(name) {
		folders[dir] = true
	}
}

func pathsOf(changes []Change) []string {
	names := make([]string, len(changes))
	for i, change := range changes {
		names[i] = change.Path
	}
	return names
}
