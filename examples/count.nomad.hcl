# A parameterized job: each dispatch launches a child, with a payload and meta of its own.
#
#   drover job run examples/count.nomad.hcl
#   drover job dispatch -wait -meta unit=words count LICENSE
#   drover job logs CHILD    # the ID that the dispatch printed

job "count" {
  type = "batch"

  parameterized {
    payload       = "required"
    meta_optional = ["unit"]

    # Further children wait, and start in the order of their dispatch.
    max_concurrent = 4
  }

  meta {
    unit = "lines"
  }

  group "count" {
    task "wc" {
      driver = "raw_exec"

      dispatch_payload {
        file = "input"
      }

      config {
        command = "/usr/bin/wc"
        args    = ["--${NOMAD_META_unit}", "local/input"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
