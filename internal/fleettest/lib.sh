# What the scripted agent, the gate and the tests' own scripts share.
SITE=${0%/*}
OUT=$SITE/out

# await FILE: wait until out/FILE exists.
await() { until [ -e "$OUT/$1" ]; do sleep 0.02; done; }

# hold NAME: say that this point is reached (out/NAME.reached), and wait for out/NAME.go.
hold() { : >"$OUT/$1.reached"; await "$1.go"; }

# once NAME: succeed the first time only.
once() { mkdir "$OUT/$1.once" 2>/dev/null; }

commit() { git add -A && git commit -q --allow-empty -m "${1:-Work on $LANDFALL_STORY}"; }

# implement: write src/STORY.txt and a test that needs it. deliver: also commit.
implement() {
	echo "$LANDFALL_STORY $LANDFALL_ATTEMPT" >"src/$LANDFALL_STORY.txt"
	echo "test -f src/$LANDFALL_STORY.txt" >"tests/${LANDFALL_STORY}_test.sh"
}
deliver() { implement && commit; }

pass() { echo '{"verdict": "pass", "reason": "it does", "criteria": [{"n": 1, "met": true, "evidence": "the file"}]}'; }
reject() { echo '{"verdict": "reject", "reason": "'"$1"'", "criteria": [{"n": 1, "met": false, "evidence": "not there"}]}'; }
