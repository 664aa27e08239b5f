import CPKCS11

// What the token does not do. The specification wants each function to exist all the same.

private var unsupported: CK_RV { inLibrary { _ in throw Failure(CKR_FUNCTION_NOT_SUPPORTED) } }

@c(C_WaitForSlotEvent)
public func waitForSlotEvent(_: CK_ULONG, _: NumberPointer?, _: UnsafeMutableRawPointer?) -> CK_RV { unsupported }

@c(C_InitToken)
public func initToken(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?) -> CK_RV { unsupported }

@c(C_InitPIN)
public func initPIN(_: CK_ULONG, _: BytePointer?, _: CK_ULONG) -> CK_RV { unsupported }

@c(C_SetPIN)
public func setPIN(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: CK_ULONG) -> CK_RV { unsupported }

@c(C_GetOperationState)
public func getOperationState(_: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV { unsupported }

@c(C_SetOperationState)
public func setOperationState(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: CK_ULONG, _: CK_ULONG) -> CK_RV {
    unsupported
}

@c(C_EncryptUpdate)
public func encryptUpdate(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV {
    unsupported
}

@c(C_EncryptFinal)
public func encryptFinal(_: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV { unsupported }

@c(C_DecryptUpdate)
public func decryptUpdate(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV {
    unsupported
}

@c(C_DecryptFinal)
public func decryptFinal(_: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV { unsupported }

@c(C_DigestKey)
public func digestKey(_: CK_ULONG, _: CK_ULONG) -> CK_RV { unsupported }

@c(C_SignRecoverInit)
public func signRecoverInit(_: CK_ULONG, _: CK_MECHANISM_PTR?, _: CK_ULONG) -> CK_RV { unsupported }

@c(C_SignRecover)
public func signRecover(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV {
    unsupported
}

@c(C_VerifyRecoverInit)
public func verifyRecoverInit(_: CK_ULONG, _: CK_MECHANISM_PTR?, _: CK_ULONG) -> CK_RV { unsupported }

@c(C_VerifyRecover)
public func verifyRecover(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV {
    unsupported
}

@c(C_DigestEncryptUpdate)
public func digestEncryptUpdate(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV
{ unsupported }

@c(C_DecryptDigestUpdate)
public func decryptDigestUpdate(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV
{ unsupported }

@c(C_SignEncryptUpdate)
public func signEncryptUpdate(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV {
    unsupported
}

@c(C_DecryptVerifyUpdate)
public func decryptVerifyUpdate(_: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: BytePointer?, _: NumberPointer?) -> CK_RV
{ unsupported }

@c(C_GenerateKey)
public func generateKey(_: CK_ULONG, _: CK_MECHANISM_PTR?, _: CK_ATTRIBUTE_PTR?, _: CK_ULONG, _: NumberPointer?)
    -> CK_RV
{ unsupported }

@c(C_WrapKey)
public func wrapKey(_: CK_ULONG, _: CK_MECHANISM_PTR?, _: CK_ULONG, _: CK_ULONG, _: BytePointer?, _: NumberPointer?)
    -> CK_RV
{ unsupported }

@c(C_UnwrapKey)
public func unwrapKey(
    _: CK_ULONG, _: CK_MECHANISM_PTR?, _: CK_ULONG, _: BytePointer?, _: CK_ULONG, _: CK_ATTRIBUTE_PTR?, _: CK_ULONG,
    _: NumberPointer?
) -> CK_RV { unsupported }

@c(C_GetFunctionStatus)
public func getFunctionStatus(_: CK_ULONG) -> CK_RV { CKR_FUNCTION_NOT_PARALLEL }

@c(C_CancelFunction)
public func cancelFunction(_: CK_ULONG) -> CK_RV { CKR_FUNCTION_NOT_PARALLEL }
