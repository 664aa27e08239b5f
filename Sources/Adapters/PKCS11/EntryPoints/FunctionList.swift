import CPKCS11

/// Made once, under `ModuleLock`, and never freed.
nonisolated(unsafe) private let functions: CK_FUNCTION_LIST_PTR = {
    var list = CK_FUNCTION_LIST()
    list.version = CK_VERSION(major: 2, minor: 40)
    list.C_Initialize = initialize
    list.C_Finalize = finalize
    list.C_GetInfo = getInfo
    list.C_GetFunctionList = getFunctionList
    list.C_GetSlotList = getSlotList
    list.C_GetSlotInfo = getSlotInfo
    list.C_GetTokenInfo = getTokenInfo
    list.C_WaitForSlotEvent = waitForSlotEvent
    list.C_GetMechanismList = getMechanismList
    list.C_GetMechanismInfo = getMechanismInfo
    list.C_InitToken = initToken
    list.C_InitPIN = initPIN
    list.C_SetPIN = setPIN
    list.C_OpenSession = openSession
    list.C_CloseSession = closeSession
    list.C_CloseAllSessions = closeAllSessions
    list.C_GetSessionInfo = getSessionInfo
    list.C_GetOperationState = getOperationState
    list.C_SetOperationState = setOperationState
    list.C_Login = login
    list.C_Logout = logout
    list.C_CreateObject = createObject
    list.C_CopyObject = copyObject
    list.C_DestroyObject = destroyObject
    list.C_GetObjectSize = getObjectSize
    list.C_GetAttributeValue = getAttributeValue
    list.C_SetAttributeValue = setAttributeValue
    list.C_FindObjectsInit = findObjectsInit
    list.C_FindObjects = findObjects
    list.C_FindObjectsFinal = findObjectsFinal
    list.C_EncryptInit = encryptInit
    list.C_Encrypt = encrypt
    list.C_EncryptUpdate = encryptUpdate
    list.C_EncryptFinal = encryptFinal
    list.C_DecryptInit = decryptInit
    list.C_Decrypt = decrypt
    list.C_DecryptUpdate = decryptUpdate
    list.C_DecryptFinal = decryptFinal
    list.C_DigestInit = digestInit
    list.C_Digest = digest
    list.C_DigestUpdate = digestUpdate
    list.C_DigestKey = digestKey
    list.C_DigestFinal = digestFinal
    list.C_SignInit = signInit
    list.C_Sign = sign
    list.C_SignUpdate = signUpdate
    list.C_SignFinal = signFinal
    list.C_SignRecoverInit = signRecoverInit
    list.C_SignRecover = signRecover
    list.C_VerifyInit = verifyInit
    list.C_Verify = verify
    list.C_VerifyUpdate = verifyUpdate
    list.C_VerifyFinal = verifyFinal
    list.C_VerifyRecoverInit = verifyRecoverInit
    list.C_VerifyRecover = verifyRecover
    list.C_DigestEncryptUpdate = digestEncryptUpdate
    list.C_DecryptDigestUpdate = decryptDigestUpdate
    list.C_SignEncryptUpdate = signEncryptUpdate
    list.C_DecryptVerifyUpdate = decryptVerifyUpdate
    list.C_GenerateKey = generateKey
    list.C_GenerateKeyPair = generateKeyPair
    list.C_WrapKey = wrapKey
    list.C_UnwrapKey = unwrapKey
    list.C_DeriveKey = deriveKey
    list.C_SeedRandom = seedRandom
    list.C_GenerateRandom = generateRandom
    list.C_GetFunctionStatus = getFunctionStatus
    list.C_CancelFunction = cancelFunction
    let kept: CK_FUNCTION_LIST_PTR = .allocate(capacity: 1)
    kept.initialize(to: list)
    return kept
}()

@c(C_GetFunctionList)
public func getFunctionList(_ result: UnsafeMutablePointer<CK_FUNCTION_LIST_PTR?>?) -> CK_RV {
    locked { try required(result).pointee = functions }
}
