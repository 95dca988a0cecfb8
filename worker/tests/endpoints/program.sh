# A model whose name says how it behaves.
while read -r line; do
  id=${line#*:}
  id=${id%%,*}
  case $line in
    *'"model":"echo"'*) printf '{"id": %s, "reply": %s}\n' "$id" "$line" ;;
    *'"model":"pid"'*) echo "{\"id\": $id, \"reply\": \"$$\"}" ;;
    *'"model":"env"'*) echo "{\"id\": $id, \"reply\": \"$1/$MINE/$EVALSWEEP_TOKEN\"}" ;;
    *'"model":"held"'*) held=$id ;;
    *'"model":"release"'*)
      echo "{\"id\": $id, \"reply\": \"second\"}"
      echo "{\"id\": $held, \"reply\": \"first\"}"
      ;;
    *'"model":"decline"'*) echo "{\"id\": $id, \"error\": \"no index\"}" ;;
    *'"model":"crash"'*) echo "ran out of $MY_KEY luck" >&2 && exit 3 ;;
    *'"model":"rubbish"'*) echo "Loading index..." ;;
  esac
done
