# A server that answers each method with the line of `answers` that starts with it.
while IFS= read -r line; do
  case $line in *'"id":'*) ;; *) continue ;; esac
  id=${line#*\"id\":}
  method=${line#*\"method\":\"}
  case $line in *'"lost"'*) method=failure && echo 'The index is down.' >&2 ;; esac
  result=$(sed -n "s|^${method%%\"*} ||p" answers)
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$result"
done
