op: rms_norm.py
entry: norms:rms_norm
targets: [cpu, sm90]
bitwise: [out]
