package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// changed makes a file from a text in which «old¦new» marks each difference, and ´ stands for a backtick.
func changed(path, text string) File {
	f := File{Path: path, Before: []byte{}, After: []byte{}}
	for part := range strings.SplitSeq(strings.ReplaceAll(text, "´", "`"), "»") {
		common, difference, _ := strings.Cut(part, "«")
		before, after, _ := strings.Cut(difference, "¦")
		f.Before, f.After = append(f.Before, common+before...), append(f.After, common+after...)
	}
	return f
}

// assertChanges checks each text in both directions, with each line ending, and with a byte order mark.
func assertChanges(t *testing.T, want Change, texts map[string][]string) {
	t.Helper()
	for path, list := range texts {
		for _, text := range list {
			variants := []string{text, strings.ReplaceAll(text, "\n", "\r\n")}
			for _, variant := range append(variants, byteOrderMark+text) {
				f := changed(path, variant)
				assert.Equal(t, want, Compare(f), "%s: %q", path, variant)
				assert.Equal(t, want, Compare(File{path, f.After, f.Before}), "%s, reversed: %q", path, variant)
			}
		}
	}
}

func TestOnlyCommentsDiffer(t *testing.T) {
	assertChanges(t, Change{}, map[string][]string{
		"a.go": {
			"«¦// Package a.\n»package a«¦\n\n// end»", "package a\n/*\n«old¦new»\n*/\nvar a = '\"'\n", "var a = ´\\´\n// «a¦b»\n",
			"package a\n// «a¦b»\nimport \"fmt\"\n// int f();\nimport \"C\"\n", "// export «a¦b»\n",
		},
		"a.rs": {
			"fn f<'a>(a: &'a str) -> char { '\"' }\n// «a¦b»\n", "/* /* */\n«a¦b» */\n", "const A: &str = r#\"\"\\\"#;\n// «a¦b»\n",
			"/// «a¦b»\n/// ´´´\n/// f();\n/// ´´´\nfn f() {}", "/// ´´´text\n/// «a¦b»\n/// ´´´\nfn f() {}", "//! ´´´rust,ignore\n//! «a¦b»\n//! ´´´\n",
			"#[cfg(test)]\nmod tests {\n    // «a¦b»\n}\n",
		},
		"a.py": {
			"# «a¦b»\na = 1\n", "\"\"\"«a¦b»\"\"\"\n", "async def f(\n    a: int,\n) -> int:\n«¦    r'''Prose.'''\n»    return a\n",
			"class A:\n    \"\"\"«a¦b»\n\n    >>> 1\n    1\n\n    «a¦b»\n    \"\"\"\n",
		},
		"a.js":       {"a = /['\"]/\n// «a¦b»\n", "a = b / c / 'd'\n/**\n * «a¦b»\n */\n", "a = ´${b(´'´)}´\n// «a¦b»\n", "a = <p b={<c/>}>it's</p>\n// «a¦b»\n"},
		"a.tsx":      {"const f = <T,>(a: T) => a! / 2\n// «a¦b»\n"},
		"a.cpp":      {"#include <a>\nauto a = R\"x(\")x\"; int b = 1'000;\n// «a¦b»\n"},
		"a.cs":       {"var a = @\"\\\";\n// «a¦b»\n"},
		"a.kt":       {"val a = \"${b(\"'\")}\"\n// «a¦b»\n"},
		"a.swift":    {"let a = \"\\(b(\"c\"))\"\n// «a¦b»\n"},
		"a.rb":       {"a = %w[' b]\nb = <<~A\n  '\nA\nc = \"#{d[\"'\"]}\" =~ /'/\n# «a¦b»\n"},
		"a.php":      {"it's <?php\n$a = <<<A\n'\nA;\n/** @param «a¦b» */\n"},
		"a.pl":       {"$a =~ s/'/b/; $b = $#c;\n# «a¦b»\n"},
		"a.lua":      {"--[[\n«a¦b»\n]]\na = [=[']=]\n-- «a¦b»\n"},
		"a.sh":       {"echo $# \\' \"$(a \"'\")\" <<< a\ncat <<-'A'\n'\n\tA\n# «a¦b»\n"},
		"bin/run":    {"#!/usr/bin/env python3\n# «a¦b»\n"},
		"a.yml":      {"a: it's\n# «a¦b»\nb: |\n  c\n«¦\n»# «a¦b»\nd: 'e''f'\n"},
		"a.toml":     {"a = '\\'\n# «a¦b»\n"},
		"a.sql":      {"select 'a''b';\n-- «a¦b»\n"},
		"a.css":      {"a { b: url(//c/*) }\n/* «a¦b» */\n"},
		"a.html":     {"<p>it's</p>\n<!-- «a¦b» -->\n"},
		"Dockerfile": {"# «a¦b»\nFROM a\n"},
	})
	assert.Zero(t, Compare(changed("a.go", "«¦\uFEFF»package a«\n¦\r\n»")))
}

func TestCodeDiffers(t *testing.T) {
	assertChanges(t, Change{Code: true}, map[string][]string{
		"a.go": {
			"«¦// »f()\n", "«¦/*\n»f()\n«¦*/\n»", "f() // «a¦b»\n", "a /*\n«*/\n¦»b /* */ c\n", "var a = ´\n// «a¦b»\n´\n", "var a = ´\n«¦\n»´\n",
			"//go:build «a¦b»\n", "// +build «a¦b»\n", "«¦//export f\n»", "«¦//line a.go:1\n»", "«¦//nolint\n»",
			"package a\n// int «a¦b»();\nimport \"C\"\n", "package a\n// int a();\n«¦\n»import \"C\"\n",
			"func Example() {\n// Output:\n// «a¦b»\n}\n", "var a = \"\n// «a¦b»\n", "\x00\n// «a¦b»\n",
		},
		"a.rs": {
			"#[cfg(not(test))]\nfn «a¦b»() {}", "#[cfg(any(test, unix))]\nfn «a¦b»() {}", "#[cfg(feature = \"test\")]\nfn «a¦b»() {}",
			"#[cfg(test)]\nmod tests;\nfn «a¦b»() {}", "#[cfg(test)] use a::{b}; fn «a¦b»() {}", "struct A {\n#[cfg(test)]\n«a¦b»: u8,\n}",
			"m! {\n/// ´´´\n/// «a¦b»\n/// ´´´\nfn f() {}\n}", "const A: &str = \"\n// «a¦b»\n\";",
		},
		"a.py": {
			"«¦# a\n»#!/bin/python\n", "# -*- coding: «a¦b» -*-\n", "# type: «a¦b»\n", "«¦# ruff: noqa\n»", "«¦# pragma: no cover\n»",
			"a = '''\n# «a¦b»\n'''\n", "f(\n'''«a¦b»'''\n)\n", "def f():\n    '''«a¦b»'''.g()\n", "def f():\n    f'''{«a¦b»}'''\n",
			"a = '''\n>>> «a¦b»\n'''\n", "a = \\\n«¦\n»  1\n", "if a:\n  b\n«¦  »c\n",
		},
		"a.ts": {
			"/// <reference path='«a¦b»' />\n", "«¦// @ts-ignore\n»", "«¦/* eslint-disable */\n»", "/**\n * @jsx «a¦b»\n */\n", "«¦// @flow\n»",
			"«¦/* istanbul ignore next */\n»", "«¦/* c8 ignore next */\n»", "a = ´\n// «a¦b»\n´\n", "a = /[/*]/\n«a¦b»\n// */\n", "// a«¦\u2028f()»\n",
		},
		"a.jsx":     {"a = <p>\n// «a¦b»\n</p>\n"},
		"a.c":       {"#define A «1¦2»\n", "// a«¦\\»\nf();\n"},
		"a.java":    {"a = \"\"\"\n// «a¦b»\n\"\"\";\n"},
		"a.rb":      {"# frozen_string_literal: «true¦false»\n", "a = <<~A\n# «a¦b»\nA\n", "a = %q(\n# «a¦b»\n)\n", "__END__\n# «a¦b»\n"},
		"a.php":     {"// «a¦b»\n<?php\n", "<?php\n#[«A¦B»]\n", "<?php\n/** @dataProvider «a¦b» */\n"},
		"a.sh":      {"#!/bin/«sh¦bash»\n", "cat <<A\n# «a¦b»\nA\n", "cat << A\n«¦\n»A\n", "a '\n# «a¦b»\n'\n", "a \\\n«¦# b\n»c\n"},
		"a.yml":     {"a: |\n  # «a¦b»\n", "- a: >-\n    b\n«¦\n»    c\n", "a: \"b\n  # «a¦b»\n  \"\n", "a: |+\n  b\n«¦\n»c: d\n"},
		"a.toml":    {"a = '''\n# «a¦b»\n'''\n"},
		"a.html":    {"<pre>\n«¦\n»</pre>\n"},
		"a.unknown": {"# «a¦b»\n"},
	})
	large := strings.Repeat("\n", MaxSize)
	for _, f := range []File{{"__init__.py", nil, []byte{}}, {"a.go", nil, nil}, changed("a.go", large+"// «a¦b»"), changed("a.sh", "a«¦\r»\n")} {
		assert.Equal(t, Change{Code: true}, Compare(f), f.Path)
	}
}

func TestInlineTestsDiffer(t *testing.T) {
	assertChanges(t, Change{InlineTests: true}, map[string][]string{"a.rs": {
		"fn f() {}«¦\n\n#[cfg(test)]\nmod tests {\n    fn a() { '}'; }\n}\n»", "«¦#[cfg(test)]\nmod tests;\n»", "#[cfg(all(unix, test))]\nuse «a¦b»::{c};\n",
		"«¦#[should_panic]\n»#[test]\nfn a() {}\n", "#[tokio::test]\nasync fn «a¦b»() {}\n", "#![cfg(test)]\nfn «a¦b»() {}\n",
		"mod a {\n    impl<T> A<T> {\n        #[cfg(test)]\n        pub(crate) const fn «a¦b»() {}\n    }\n}\n",
		"/// ´´´\n/// «a¦b»\n/// ´´´\nfn f() {}\n", "//! ´´´«¦ignore»\n//! a\n//! ´´´\n", "enum A {\n    B(u8),\n    /// ´´´no_run\n    /// «a¦b»\n    /// ´´´\n    C,\n}\n",
	}})
	assertChanges(t, Change{InlineTests: true}, map[string][]string{"a.py": {
		"'''\n>>> «a¦b»\n'''\n", "'''\n>>> a\n... «a¦b»\n'''\n", "'''\n>>> a\n«1¦2»\n'''\n", "def f():\n«¦    '''>>> f()'''\n»    pass\n",
	}})
	assertChanges(t, Change{Code: true, InlineTests: true}, map[string][]string{"a.rs": {"«¦#[cfg(test)]\n»fn a() {}\n"}})
	assert.Equal(t, Change{InlineTests: true}, Compare(File{"a.rs", nil, []byte("#[test]\nfn a() {}")}))
}
