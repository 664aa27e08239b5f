import CPKCS11

@c(C_GenerateKeyPair)
public func generateKeyPair(
    _ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ publicTemplate: CK_ATTRIBUTE_PTR?,
    _ publicCount: CK_ULONG, _ privateTemplate: CK_ATTRIBUTE_PTR?, _ privateCount: CK_ULONG,
    _ publicKey: NumberPointer?, _ privateKey: NumberPointer?
) -> CK_RV {
    inSession(handle) { library, session in
        let publicKey = try required(publicKey)
        let privateKey = try required(privateKey)
        let request = try KeyRequest(
            required(mechanism).pointee, publicKey: Template(publicTemplate, publicCount),
            privateKey: Template(privateTemplate, privateCount))
        try session.requireWritable()
        let entry = try request.perform(on: library.token)
        privateKey.pointee = entry.handles[0]
        publicKey.pointee = entry.handles[1]
    }
}

@c(C_DeriveKey)
public func deriveKey(
    _ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ key: CK_OBJECT_HANDLE,
    _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG, _ result: NumberPointer?
) -> CK_RV {
    inSession(handle) { library, session in
        let result = try required(result)
        let secret = try Derivation(
            required(mechanism).pointee, with: library.token.privateKey(key), Template(template, count)
        ).perform(on: library.token)
        try require(library.sessions[handle] != nil, else: CKR_SESSION_CLOSED)
        result.pointee = session.add(secret)
    }
}
