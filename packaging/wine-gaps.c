/* What Windows 10 has and Wine 8 lacks. It is for tests under Wine, and no part of any package. */
#define EXPORT __declspec(dllexport)

/* bcryptprimitives.dll, where Rust's standard library gets random numbers. */
__declspec(dllimport) unsigned char SystemFunction036(void *buffer, unsigned long size); /* RtlGenRandom */

EXPORT int ProcessPrng(void *buffer, unsigned long long size)
{
	return SystemFunction036(buffer, size);
}

/* icuuc.dll. Qt links to it for legacy text encodings, and here finds none. */
#define NONE(name) EXPORT long long name(void) { return 0; }
NONE(UCNV_FROM_U_CALLBACK_SUBSTITUTE) NONE(UCNV_TO_U_CALLBACK_SUBSTITUTE) NONE(ucnv_cbFromUWriteUChars)
NONE(ucnv_cbToUWriteUChars) NONE(ucnv_close) NONE(ucnv_countAvailable) NONE(ucnv_fromUCountPending)
NONE(ucnv_fromUnicode) NONE(ucnv_getAvailableName) NONE(ucnv_getFromUCallBack) NONE(ucnv_getMaxCharSize)
NONE(ucnv_getName) NONE(ucnv_getStandardName) NONE(ucnv_getToUCallBack) NONE(ucnv_open) NONE(ucnv_reset)
NONE(ucnv_setFromUCallBack) NONE(ucnv_setToUCallBack) NONE(ucnv_toUCountPending) NONE(ucnv_toUnicode)

/* mscms.dll. Qt asks for the screen's colour profile, and here gets none. */
NONE(CloseColorProfile) NONE(GetColorProfileFromHandle) NONE(OpenColorProfileW) NONE(WcsCreateIccProfile)

int DllMainCRTStartup(void *library, unsigned long reason, void *reserved)
{
	return 1;
}
