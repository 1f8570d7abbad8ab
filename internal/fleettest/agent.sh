# The scripted agent. It notes each turn in out/turns, keeps its prompt as
# out/ROLE-STORY-ATTEMPT.prompt, and runs the first of these that exists at the
# site: ROLE-STORY-ATTEMPT.sh, ROLE-STORY.sh, ROLE.sh. With none, a worker
# delivers and a judge passes.
. "${0%/*}/lib.sh"
echo "$LANDFALL_ROLE $LANDFALL_STORY $LANDFALL_ATTEMPT" >>"$OUT/turns"
PROMPT=$OUT/$LANDFALL_ROLE-$LANDFALL_STORY-$LANDFALL_ATTEMPT.prompt
cat >"$PROMPT"
for script in "$LANDFALL_ROLE-$LANDFALL_STORY-$LANDFALL_ATTEMPT" "$LANDFALL_ROLE-$LANDFALL_STORY" "$LANDFALL_ROLE"; do
	if [ -f "$SITE/$script.sh" ]; then
		. "$SITE/$script.sh"
		exit
	fi
done
if [ "$LANDFALL_ROLE" = worker ]; then deliver; else pass; fi
