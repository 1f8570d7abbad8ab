package main

import "strings"

// printMarkdown prints the report as Markdown. All text from users and agents is in table cells, where it cannot start
// a block such as a heading.
func (a *app) printMarkdown(title string, sections []reportSection) {
	a.out.Linef("# Landfall report\n\n%s.", title)
	for _, s := range sections {
		a.out.Linef("\n## %s", s.title)
		if s.intro != "" {
			a.out.Linef("\n%s", markdownText(s.intro))
		}
		for _, table := range s.tables {
			a.out.Linef("")
			for i, row := range table {
				texts := make([]string, len(row))
				for j, cell := range row {
					texts[j] = markdownText(cell.Text)
				}
				a.out.Linef("| %s |", strings.Join(texts, " | "))
				if i == 0 {
					a.out.Linef("|%s", strings.Repeat("---|", len(row)))
				}
			}
		}
	}
}

// markdownText joins text into one line, and escapes every character that could turn it into markup, a link or a
// mention.
func markdownText(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	var escaped strings.Builder
	for i, r := range text {
		link := r == ':' && !strings.HasPrefix(text[i:], ": ") || r == '.' && i >= 3 && strings.EqualFold(text[i-3:i], "www")
		if link || strings.ContainsRune("\\`*_[]<>|&~#$@", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
