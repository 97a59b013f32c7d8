# Run as a script: writes a hash of the files listed in LIST to the header OUTPUT.
file(STRINGS ${LIST} sources ENCODING UTF-8)
foreach(source ${sources})
  file(SHA1 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 digest "${digests}")
file(WRITE ${OUTPUT} "#define BALUN_SOURCE_DIGEST \"${digest}\"\n")
