# Stands in for cargo in the manual's commands, since the tests have built Keel already.
cargo() {
  if [ "$1 $2 $3" = "xtask install --prefix" ]; then
    mkdir -p "$4" && cp -a "$KEEL_PREFIX/." "$4"
  elif [ "$1 $2" = "xtask dist" ]; then
    mkdir -p target/dist && cp "$KEEL_ARCHIVE" target/dist
  elif [ "$1" = xtask ]; then
    # Only checks that there is such a command.
    "$KEEL_XTASK" help "$2" > /dev/null
  else
    echo "the tests cannot run \`cargo $1\`; label the block \`sh unrun\`" >&2
    return 1
  fi
}
