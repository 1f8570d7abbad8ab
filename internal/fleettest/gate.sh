# The gate. It notes each run in out/gates, as the tests that it found.
. "${0%/*}/lib.sh"
echo tests/*_test.sh >>"$OUT/gates"
if [ -f "$SITE/gate-hook.sh" ]; then . "$SITE/gate-hook.sh"; fi
for test in tests/*_test.sh; do
	[ -e "$test" ] || continue
	sh "$test" || { echo "FAIL $test"; exit 1; }
done
