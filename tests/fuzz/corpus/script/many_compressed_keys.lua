local e = input.floats("E")
return { compress = { keys = 65536, key_mix = e, value_mix = e } }
