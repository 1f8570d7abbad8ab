package gitexec

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	attributesFile = ".gitattributes"
	// localAttributes and globalAttributes are the paths, in a scratch checkout, of the repository's info/attributes
	// and of the user's global attributes file.
	localAttributes  = ".git/info/attributes"
	globalAttributes = ".git/info/global-attributes"
)

// attributeFiles maps the path of an attributes file in a scratch checkout to its content.
type attributeFiles map[string]string

// attributesFor returns the attributes files that can apply to the given paths: those committed in treeish, the
// repository's info/attributes and the user's global file.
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

// mention reports whether any of the files contains text.
func (files attributeFiles) mention(text string) bool {
	for _, content := range files {
		if strings.Contains(content, text) {
			return true
		}
	}
	return false
}

// underAttributes calls use with a scratch checkout that holds the given attributes files.
func (r *Repo) underAttributes(ctx context.Context, files attributeFiles, config settings, use func(invocation) error) error {
	return r.inScratch(ctx, append(settings{{"core.attributesFile", globalAttributes}}, config...), files, use)
}

// attribute returns the value of an attribute under the given files, for each path that has one. It starts no process
// if no file mentions the attribute.
func (r *Repo) attribute(ctx context.Context, files attributeFiles, attribute string, names []string) (values map[string]string, err error) {
	if len(names) == 0 || !files.mention(attribute) {
		return nil, nil
	}
	err = r.underAttributes(ctx, files, nil, func(inv invocation) (err error) {
		values, err = r.checkAttribute(ctx, inv, attribute, names)
		return err
	})
	return values, err
}

// checkAttribute runs `git check-attr` on the paths. A value may be "set" or "unset"; unspecified paths are left out.
func (r *Repo) checkAttribute(ctx context.Context, inv invocation, attribute string, names []string) (map[string]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := r.run(ctx, inv.withInput(joinNUL(names)), "check-attr", "-z", "--stdin", attribute)
	values := map[string]string{}
	for fields := strings.Split(out, "\x00"); len(fields) >= 3; fields = fields[3:] {
		if fields[2] != "unspecified" {
			values[fields[0]] = fields[2]
		}
	}
	return values, err
}

// attributeLine returns a line for an attributes file that gives exactly one path an attribute, such as "merge=text".
func attributeLine(name, attribute string) string {
	return quote(literalPattern(name)) + " " + attribute + "\n"
}
