package source

import "strings"

// directivePrefixes start a line of a comment that a compiler, a test runner or a linter reads. They are in lower case.
var directivePrefixes = []string{
	"+build", "+kubebuilder", "+k8s:", "+genclient", "+optional", "+goose", "+migrate", "migrate:", "nolint", "lint:", "revive:", "code generated ",
	"type:", "pragma", "pylint:", "mypy:", "pyright:", "pyre-", "ruff:", "flake8:", "fmt:", "isort:", "yapf:", "cython:", "distutils:", "/ script",
	"frozen_string_literal", "typed:", "rubocop:", "standard:", ":nocov:", "shareable_constant_value", "warn_indent",
	"<reference", "<amd-", "eslint", "jshint", "jslint", "tslint:", "biome-ignore", "prettier-ignore", "deno-", "oxlint-", "stylelint-", "svelte-ignore",
	"istanbul ", "c8 ignore", "v8 ignore", "node:coverage", "webpack", "sourcemappingurl", "sourceurl", "$flow",
	"shellcheck ", "yamllint ", "yaml-language-server", "hadolint ", "syntax=", "escape=", "check=", "cloud-config", "renovate:", "tflint-", "checkov:", "tfsec:",
	"clang-format ", "iwyu ", "lcov_excl", "gcovr_excl", "cppcheck-", "fallthrough", "fall through", "falls through", "checkstyle", "nopmd", "noinspection ",
	"swiftlint:", "swift-tools-version", "ktlint", "scalastyle", "ignore:", "ignore_for_file:", "@dart", "phpcs:", "luacheck:", "@diagnostic", "credo:",
	"[if ", ">>>", "prop>", "name:", "liquibase ", "changeset ",
}

// directiveWords make a directive of a comment that holds one anywhere. They are in lower case.
var directiveWords = []string{
	"noqa", "nosec", "nosonar", "nosemgrep", "-*-", "__pure__", "__no_side_effects__",
	"@ts-", "@jsx", "@flow", "@noflow", "@jest-", "@vitest-", "@vite-", "@generated", "@phpstan-", "@psalm-",
	// These end a line, for some compilers.
	"\r", "\u0085", "\u2028", "\u2029", `\u000a`, `\u000d`,
}

// isDirective reports whether a comment is read by some program, and is therefore code.
func (d *document) isDirective(c token) bool {
	text := d.textOf(c.span)
	if hasAnyPrefix(text, "#!", "{-#", "/*!", "/*+", "/* global", "/*global", "/* exported", "#SBATCH", "#compdef", "<!--#", "//>") ||
		isFileHeader(text) || d.isDirectiveOfLanguage(text) {
		return true
	}
	if d.lang.name == rust {
		return false // No tool reads Rust's comments, apart from their doctests.
	}
	text = strings.ToLower(text)
	for line := range strings.Lines(text) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "<!--")
		if hasAnyPrefix(strings.TrimLeft(line, "/*#-;@ \t"), directivePrefixes...) || hasAnyPrefix(line, "# /// ", "// @dart", "---@") {
			return true
		}
	}
	return containsAny(text, directiveWords...)
}

func (d *document) isDirectiveOfLanguage(text string) bool {
	switch d.lang.name {
	case golang:
		// A directive has no space after its slashes: //go:embed, //export f.
		name, _, _ := strings.Cut(strings.ReplaceAll(text[2:], "\t", " "), " ")
		return strings.Contains(name, ":") || among(name, "export extern line sys sysnb")
	case rust:
		// Fenced code in a line comment becomes an inline test later. In a block comment it cannot be moved.
		return strings.HasPrefix(text, "/**") && containsAny(text, "```", "~~~")
	case cLang:
		return strings.HasSuffix(text, `\`) // The next line is part of the comment.
	case php:
		return strings.Contains(text, "?>") || strings.HasPrefix(text, "/**") && hasAnnotation(text)
	default:
		return false
	}
}

// hasAnnotation reports whether a PHP comment has a tag that does more than document.
func hasAnnotation(text string) bool {
	for field := range strings.FieldsSeq(text) {
		if len(field) > 1 && field[0] == '@' &&
			!among(field[1:], "param return var throws see link since author deprecated license copyright package internal todo inheritDoc inheritdoc") {
			return true
		}
	}
	return false
}

// isFileHeader reports whether a line names the file's interpreter or its encoding.
func isFileHeader(line string) bool {
	return strings.HasPrefix(line, "#!/") || strings.HasPrefix(line, "#") && containsAny(line, "coding:", "coding=")
}

// markCgoPreambles marks all that lies between `import "C"` and the code before it, since a blank line there matters too.
func (d *document) markCgoPreambles(r roles) {
	start := 0
	for i := range d.tokens {
		switch d.at(i) {
		case "import":
			if i > 0 {
				start = d.tokens[i-1].end
			}
		case `"C"`:
			r.set(span{start, d.tokens[i].end}, program)
			start = d.tokens[i].end
		case "func", "var", "const", "type":
			return
		}
	}
}

// markExampleOutput marks the comments that hold the expected output of a Go example.
func (d *document) markExampleOutput(r roles) {
	if !strings.Contains(d.text, "func Example") {
		return
	}
	inOutput, end := false, 0
	for _, c := range d.comments {
		body := strings.ToLower(strings.TrimSpace(d.textOf(c.span)[2:]))
		inOutput = hasAnyPrefix(body, "output:", "unordered output:") || inOutput && strings.TrimSpace(d.text[end:c.start]) == ""
		if end = c.end; inOutput {
			r.set(c.span, program)
		}
	}
}
