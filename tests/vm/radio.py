"""A guest with mac80211_hwsim: a WPA2 access point in a namespace of its own, and a station."""

import subprocess
from contextlib import contextmanager

from tests.fakes.attenuators import create_j7211
from tests.support.ssh import find_free_port
from tests.vm.guest import boot_guest, build_workload
from tests.vm.image import Extras

AP_IPV4 = "192.168.7.1"
AP_IPV6 = "fd07::1"
UNATTENUATED_DBM = -23
_EXTRAS = Extras(
    packages=(
        *("iw", "hostapd", "wpasupplicant", "iperf3", "iproute2", "libiperf0", "libsctp1", "libnl-3-200"),
        *("libnl-genl-3-200", "libnl-route-3-200", "libpcsclite1", "libbpf1", "libmnl0", "libelf1"),
        *("libdbus-1-3", "libcap2", "libxtables12"),
    ),
    programs=("iw", "hostapd", "wpa_supplicant", "iperf3", "tc"),
    drivers=(
        *("ccm", "gcm", "ctr", "cmac", "ghash_generic", "seqiv", "drbg", "jitterentropy_rng"),
        *("aes_generic", "sha512_generic", "sch_tbf", "mac80211_hwsim"),
    ),
    files={
        "etc/hostapd.conf": "interface=wlan0\nssid=bench\nhw_mode=g\nchannel=6\nwpa=2\n"
        "wpa_passphrase=not a secret\nwpa_key_mgmt=WPA-PSK\nrsn_pairwise=CCMP\n",
        "etc/station.conf": 'network={\nssid="bench"\npsk="not a secret"\nscan_freq=2437\n}\n',
        "bin/at-ap": '#!/bin/sh\nexec nsenter -t $(cat /run/ap) -n "$@"\n',
        # hwsim's signal, rate and throughput are independent, so the stand-in attenuator sets all three.
        "bin/air": """#!/bin/sh
radios=/sys/kernel/debug/ieee80211
while read dbm rate; do
  for phy in phy0 phy1; do echo $((4294967296 + dbm)) > $radios/$phy/hwsim/rx_rssi; done
  [ "$rate" = "$last" ] && continue
  last=$rate
  echo $((rate ? 1 : 2)) > $radios/phy1/hwsim/group
  [ $rate = 0 ] && continue
  limit="root tbf rate $((rate * 400))kbit burst 16k limit 2m"
  at-ap /bin/iw dev wlan0 set bitrates legacy-2.4 1 $rate
  at-ap /bin/tc qdisc replace dev wlan0 $limit
  /bin/iw dev wlan1 set bitrates legacy-2.4 1 $rate
  /bin/tc qdisc replace dev wlan1 $limit
done
""",
        "bin/set-up": f"""#!/bin/sh -e
mount -t debugfs debugfs /sys/kernel/debug
unshare -n sleep 999999 & echo $! > /run/ap
sleep 0.3
iw phy phy0 set netns $(cat /run/ap)
at-ap hostapd -B /etc/hostapd.conf
at-ap iw dev wlan0 set txpower fixed 0
at-ap ip addr add {AP_IPV4}/24 dev wlan0
at-ap sh -c 'echo 0 > /proc/sys/net/ipv6/conf/wlan0/accept_dad; ip addr add {AP_IPV6}/64 dev wlan0'
wpa_supplicant -B -i wlan1 -c /etc/station.conf
echo 0 > /proc/sys/net/ipv6/conf/wlan1/accept_dad
ip addr add 192.168.7.2/24 dev wlan1
ip addr add fd07::2/64 dev wlan1
at-ap traffic serve &
at-ap iperf3 -s > /dev/null &
nc -ll -p 23 -e at-ap nc 192.168.7.2 22 &
""",
    },
)
# The weakest signal for each rate, in Mbit/s. Below the last there is no link.
RATE_BY_MIN_DBM = {-60: 24, -75: 12, -90: 6}


@contextmanager
def boot_guest_with_radios(kernel, directory):
    """`guest.radio_port` reaches its SSH server through the radio."""
    with boot_guest(kernel, directory, [build_workload(directory, "traffic.c")], _EXTRAS) as guest:
        guest.radio_port = find_free_port()
        guest.send_monitor_command(f"hostfwd_add n0 tcp:127.0.0.1:{guest.radio_port}-:23")
        yield guest


def wait_for_link(guest):
    guest.run_ssh(f"for n in $(seq 60); do ping -c1 -W1 {AP_IPV4} && exit; sleep 0.5; done; false")


@contextmanager
def attach_fake_attenuator(guest):
    """Yield a fake attenuator that sets the guest's signal, but never below its `leak_dbm`."""
    with subprocess.Popen(
        guest.build_ssh_command("air"), stdin=subprocess.PIPE, text=True, bufsize=1
    ) as process:

        def apply_attenuation(attenuation_db):
            dbm = max(UNATTENUATED_DBM - round(attenuation_db), attenuator.leak_dbm)
            rate_mbit_s = next((rate for min_dbm, rate in RATE_BY_MIN_DBM.items() if dbm >= min_dbm), 0)
            process.stdin.write(f"{dbm} {rate_mbit_s}\n")

        attenuator = create_j7211()
        attenuator.applied = apply_attenuation
        attenuator.leak_dbm = -100
        apply_attenuation(attenuator.db[1])
        wait_for_link(guest)
        yield attenuator
