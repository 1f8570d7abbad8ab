package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/require"
)

// The parser's model is in package main, which no generator can import, so a test writes the page.
//go:generate go test -vet=off -run ^TestCommandReferenceIsCurrent$ . -manual.write

var writeCommandReference = flag.Bool("manual.write", false, "write the command reference instead of checking it")

const (
	commandsPage = moduleRoot + "docs/reference/commands.md"

	commandsIntroduction = "# Command reference\n\n" +
		"<!-- `make generate` writes this page from the help tags in cmd/landfall. -->\n\n" +
		"`landfall COMMAND --help` prints the same text. Every command takes these flags:\n"
)

func TestCommandReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	want := commandReference(commandModel())
	if *writeCommandReference {
		require.NoError(t, os.WriteFile(commandsPage, []byte(want), 0o644))
	}
	got, err := os.ReadFile(commandsPage)
	require.NoError(t, err)
	require.Equal(t, want, string(got), "run `make generate`")
}

// commandModel returns the root of the tree of commands.
func commandModel() *kong.Node {
	return kong.Must(&cli{}, kong.Name("landfall"), kong.Vars{"programs": agentPrograms()}).Model.Node
}

// commandReference returns the page that lists every command, in the groups and the order of --help.
func commandReference(root *kong.Node) string {
	var page strings.Builder
	page.WriteString(commandsIntroduction + optionTable(root))
	fmt.Fprintf(&page, "\n| Exit code | Meaning |\n|---|---|\n| %d | Done |\n| %d | Failed |\n| %d | Wrong usage, or an invalid `landfall.toml` |\n| %d | Something waits for a person |\n",
		exitDone, exitFailed, exitUsage, exitWaiting)
	group := ""
	for _, command := range root.Leaves(true) {
		if title := command.ClosestGroup().Title; title != group {
			group = title
			fmt.Fprintf(&page, "\n## %s\n", strings.TrimSuffix(title, ":"))
		}
		fmt.Fprintf(&page, "\n### `%s`\n\n%s\n", command.FullPath(), command.Help)
		if command.Parent.DefaultCmd == command {
			fmt.Fprintf(&page, "`%s` alone does the same.\n", command.Parent.FullPath())
		}
		page.WriteString(optionTable(command))
	}
	return page.String()
}

// optionTable lists a command's own arguments and flags, or returns nothing if it has none.
func optionTable(command *kong.Node) string {
	var rows strings.Builder
	add := func(usage, help string) {
		fmt.Fprintf(&rows, "| `%s` | %s |\n", strings.ReplaceAll(usage, "|", `\|`), help)
	}
	for _, argument := range command.Positional {
		if !argument.Tag.Hidden {
			add(argument.Summary(), argument.Help)
		}
	}
	for _, option := range command.Flags {
		usage, help := strings.TrimSpace(option.String()), option.Help
		if option.Tag.Negatable != "" {
			usage += ", --no-" + option.Name
		}
		if option.Required {
			help += " Required."
		}
		add(usage, help)
	}
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Argument or flag | Meaning |\n|---|---|\n" + rows.String()
}
