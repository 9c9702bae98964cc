# `buf lint proto`
version: v2
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
# `buf breaking proto --against proto/baseline.binpb`
breaking:
  use: [FILE]
