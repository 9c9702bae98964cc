//! Job files, in HCL and Nomad's JSON, to and from the model.
