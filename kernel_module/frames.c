// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Frames as mac80211 sees them. Rates are recorded as they are given, so the
 * module links to nothing of the Wi-Fi stack and loads on boards without one.
 */
#include <net/mac80211.h>

#include "ring.h"
#include "wifi.h"

#ifdef PMEMO_HAS_WIFI

#define FCS_BYTES 4
/* What the 802.11 headers add to an Ethernet frame, where the hardware makes them. */
#define ENCAPSULATION_BYTES 36

struct rate {
	u8 phy, streams, guard;
	u16 index, width_mhz;
	bool short_preamble;
};

/* Only compared, so no reference is held. */
static const struct wiphy *watched;
static u32 last_aggregate;

static void record_frame(const struct sk_buff *skb, u32 bytes, u32 flags, struct rate rate,
			 u8 tries, s8 signal)
{
	u32 words[3] = {
		flags | (rate.short_preamble ? PMEMO_FRAME_SHORT_PREAMBLE : 0),
		rate.index | rate.streams << 16 | rate.phy << 20 | rate.guard << 24,
		rate.width_mhz | tries << 16 | (u32)(u8)signal << 24,
	};

	pmemo_record_data(PMEMO_FRAME, bytes, pmemo_buffer_id(skb), words, sizeof(words));
}

/* The low half of a record's flags is the frame's control field. */
static u32 get_control_flags(const struct sk_buff *skb, bool is_ethernet, u8 band)
{
	u32 flags = band == NL80211_BAND_2GHZ ? PMEMO_FRAME_2_4_GHZ : 0;
	__le16 control = 0;

	if (is_ethernet)
		return flags | IEEE80211_FTYPE_DATA;
	skb_copy_bits(skb, 0, &control, sizeof(control));
	return flags | le16_to_cpu(control);
}

static struct rate get_legacy_rate(const struct ieee80211_hw *hw, u8 band, int index)
{
	const struct ieee80211_supported_band *rates = NULL;

	if (band < NUM_NL80211_BANDS)
		rates = hw->wiphy->bands[band];
	if (!rates || index < 0 || index >= rates->n_bitrates)
		return (struct rate){ };
	return (struct rate){ .phy = PMEMO_PHY_LEGACY, .index = rates->bitrates[index].bitrate };
}

static u16 get_width_mhz(u8 bandwidth)
{
	return bandwidth == RATE_INFO_BW_40 ? 40 : bandwidth == RATE_INFO_BW_80 ? 80 :
	       bandwidth == RATE_INFO_BW_160 ? 160 : 20;
}

static struct rate get_sent_rate(const struct ieee80211_hw *hw, u8 band,
				 const struct ieee80211_tx_rate *reported)
{
	struct rate rate = get_legacy_rate(hw, band, reported->idx);

	if (reported->flags & IEEE80211_TX_RC_VHT_MCS)
		rate = (struct rate){ .phy = PMEMO_PHY_VHT,
				      .index = ieee80211_rate_get_vht_mcs(reported),
				      .streams = ieee80211_rate_get_vht_nss(reported) };
	else if (reported->flags & IEEE80211_TX_RC_MCS)
		rate = (struct rate){ .phy = PMEMO_PHY_HT, .index = reported->idx };
	rate.width_mhz = reported->flags & IEEE80211_TX_RC_160_MHZ_WIDTH ? 160 :
			 reported->flags & IEEE80211_TX_RC_80_MHZ_WIDTH ? 80 :
			 reported->flags & IEEE80211_TX_RC_40_MHZ_WIDTH ? 40 : 20;
	rate.guard = !!(reported->flags & IEEE80211_TX_RC_SHORT_GI);
	rate.short_preamble = reported->flags & IEEE80211_TX_RC_USE_SHORT_PREAMBLE;
	return rate;
}

#ifdef PMEMO_STATUS_HAS_RATES
/* Only this form can describe 802.11ax. */
static struct rate get_detailed_rate(const struct rate_info *reported)
{
	struct rate rate = { .index = reported->mcs, .streams = reported->nss,
			     .width_mhz = get_width_mhz(reported->bw),
			     .guard = !!(reported->flags & RATE_INFO_FLAGS_SHORT_GI) };

	if (reported->flags & RATE_INFO_FLAGS_HE_MCS) {
		rate.phy = PMEMO_PHY_HE;
		rate.guard = reported->he_gi;
	} else if (reported->flags & RATE_INFO_FLAGS_VHT_MCS) {
		rate.phy = PMEMO_PHY_VHT;
	} else if (reported->flags & RATE_INFO_FLAGS_MCS) {
		rate.phy = PMEMO_PHY_HT;
	} else if (reported->legacy) {
		rate.phy = PMEMO_PHY_LEGACY;
		rate.index = reported->legacy;
	}
	return rate;
}
#endif

/* Fills in each rate that was tried, and how often; returns how many rates. */
static int get_rate_stages(const struct ieee80211_hw *hw, const struct ieee80211_tx_status *status,
			   struct rate *rates, u8 *tries)
{
	const struct ieee80211_tx_rate *reported = status->info->status.rates;
	int n = 0;

#ifdef PMEMO_STATUS_HAS_RATES
	for (; status->rates && n < status->n_rates && n < IEEE80211_TX_MAX_RATES; n++) {
		rates[n] = get_detailed_rate(&status->rates[n].rate_idx);
		tries[n] = status->rates[n].try_count;
	}
	if (n)
		return n;
#endif
	for (; n < IEEE80211_TX_MAX_RATES && reported[n].idx >= 0 && reported[n].count; n++) {
		rates[n] = get_sent_rate(hw, status->info->band, &reported[n]);
		tries[n] = reported[n].count;
	}
	return n;
}

static int on_sent(struct kprobe *probe, struct pt_regs *regs)
{
	const struct ieee80211_hw *hw = (void *)regs_get_kernel_argument(regs, 0);
	const struct ieee80211_tx_status *status = (void *)regs_get_kernel_argument(regs, 1);
	struct rate rates[IEEE80211_TX_MAX_RATES] = { };
	u8 tries[IEEE80211_TX_MAX_RATES] = { 1 };
	u32 status_flags, flags, bytes;
	bool is_ethernet;
	int n, stages;

	if (hw->wiphy != watched || !status->skb || !status->info)
		return 0;
	status_flags = status->info->flags;
	is_ethernet = status_flags & IEEE80211_TX_CTL_HW_80211_ENCAP;
	flags = get_control_flags(status->skb, is_ethernet, status->info->band) | PMEMO_FRAME_SENT;
	bytes = status->skb->len + FCS_BYTES + (is_ethernet ? ENCAPSULATION_BYTES : 0);
	/* One frame of each aggregate carries the status of all. */
	if ((status_flags & IEEE80211_TX_CTL_AMPDU) && !(status_flags & IEEE80211_TX_STAT_AMPDU))
		flags |= PMEMO_FRAME_SHARES_PREAMBLE;
	stages = max(get_rate_stages(hw, status, rates, tries), 1);
	for (n = 0; n < stages; n++) {
		if (n == stages - 1 &&
		    (status_flags & (IEEE80211_TX_STAT_ACK | IEEE80211_TX_CTL_NO_ACK)))
			flags |= PMEMO_FRAME_DELIVERED;
		record_frame(status->skb, bytes, flags, rates[n], tries[n], 0);
	}
	return 0;
}

static struct rate get_received_rate(const struct ieee80211_hw *hw,
				     const struct ieee80211_rx_status *status)
{
	struct rate rate = { .index = status->rate_idx, .streams = status->nss,
			     .width_mhz = get_width_mhz(status->bw),
			     .guard = !!(status->enc_flags & RX_ENC_FLAG_SHORT_GI) };

	if (status->encoding == RX_ENC_LEGACY) {
		rate = get_legacy_rate(hw, status->band, status->rate_idx);
		rate.short_preamble = status->enc_flags & RX_ENC_FLAG_SHORTPRE;
	} else if (status->encoding == RX_ENC_HT) {
		rate.phy = PMEMO_PHY_HT;
	} else if (status->encoding == RX_ENC_VHT) {
		rate.phy = PMEMO_PHY_VHT;
	} else if (status->encoding == RX_ENC_HE) {
		rate.phy = PMEMO_PHY_HE;
		rate.guard = status->he_gi;
	}
	return rate;
}

static int on_received(struct kprobe *probe, struct pt_regs *regs)
{
	struct ieee80211_hw *hw = (void *)regs_get_kernel_argument(regs, 0);
	struct sk_buff *skb = (void *)regs_get_kernel_argument(regs, 2);
	const struct ieee80211_rx_status *status = IEEE80211_SKB_RXCB(skb);
	bool is_ethernet = false, in_dbm;
	u32 flags, bytes;

	if (hw->wiphy != watched ||
	    status->flag & (RX_FLAG_FAILED_FCS_CRC | RX_FLAG_ONLY_MONITOR | RX_FLAG_NO_PSDU))
		return 0;
#ifdef PMEMO_RECEIVES_ETHERNET
	is_ethernet = status->flag & RX_FLAG_8023;
#endif
	flags = get_control_flags(skb, is_ethernet, status->band) | PMEMO_FRAME_DELIVERED;
	bytes = skb->len + (is_ethernet ? ENCAPSULATION_BYTES : 0);
	if (!ieee80211_hw_check(hw, RX_INCLUDES_FCS))
		bytes += FCS_BYTES;
	if (status->flag & RX_FLAG_AMPDU_DETAILS) {
		if (xchg(&last_aggregate, status->ampdu_reference) == status->ampdu_reference)
			flags |= PMEMO_FRAME_SHARES_PREAMBLE;
	}
	in_dbm = ieee80211_hw_check(hw, SIGNAL_DBM) && !(status->flag & RX_FLAG_NO_SIGNAL_VAL);
	record_frame(skb, bytes, flags, get_received_rate(hw, status),
		     flags & IEEE80211_FCTL_RETRY ? 2 : 1, in_dbm ? status->signal : 0);
	return 0;
}

static struct kprobe sent_probe, received_probe;
static struct kprobe *probes[] = { &sent_probe, &received_probe };
static bool attached;

/* Without mac80211 nothing is attached, and the host estimates airtime from the packets. */
void pmemo_frames_attach(const struct net_device *device)
{
	if (!device->ieee80211_ptr)
		return;
	watched = device->ieee80211_ptr->wiphy;
	sent_probe = (struct kprobe){ .symbol_name = "ieee80211_tx_status_ext",
				      .pre_handler = on_sent };
	received_probe = (struct kprobe){ .symbol_name = "ieee80211_rx_list",
					  .pre_handler = on_received };
	attached = !register_kprobes(probes, ARRAY_SIZE(probes));
}

void pmemo_frames_detach(void)
{
	if (attached)
		unregister_kprobes(probes, ARRAY_SIZE(probes));
	attached = false;
}

#endif
