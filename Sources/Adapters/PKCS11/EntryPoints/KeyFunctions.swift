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
        let object = Library.newHandle()
        session.secrets[object] = secret
        result.pointee = object
    }
}

@c(C_SignInit)
public func signInit(_ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ key: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        try require(session.signing == nil, else: CKR_OPERATION_ACTIVE)
        session.signing = try Signing(required(mechanism).pointee, with: library.token.privateKey(key))
    }
}

@c(C_Sign)
public func sign(
    _ handle: CK_SESSION_HANDLE, _ data: BytePointer?, _ count: CK_ULONG, _ signature: BytePointer?,
    _ size: NumberPointer?
) -> CK_RV {
    finishSigning(handle, signature, size) { signing in
        try require(!signing.hasParts, else: CKR_OPERATION_ACTIVE)
        try signing.add(HostMemory.bytes(data, count))
    }
}

@c(C_SignUpdate)
public func signUpdate(_ handle: CK_SESSION_HANDLE, _ part: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { _, session in
        let signing = try required(session.signing.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try signing.add(HostMemory.bytes(part, count))
        session.signing = signing
    }
}

@c(C_SignFinal)
public func signFinal(_ handle: CK_SESSION_HANDLE, _ signature: BytePointer?, _ size: NumberPointer?) -> CK_RV {
    finishSigning(handle, signature, size) { _ in }
}

/// The operation outlives a question for the size and a buffer that is too small, and nothing else.
private func finishSigning(
    _ handle: CK_SESSION_HANDLE, _ signature: BytePointer?, _ size: NumberPointer?, _ last: (Signing) throws -> Void
) -> CK_RV {
    inSession(handle) { library, session in
        let signing = try required(session.signing, else: CKR_OPERATION_NOT_INITIALIZED)
        if size == nil { session.signing = nil }
        guard
            let room = try HostMemory.room(
                for: signing.signatureSize, at: signature, size)
        else { return }
        session.signing = nil
        try last(signing)
        let made = try library.token.sign(signing.finish(), with: signing.entry, pin: signing.pin)
        _ = room.initialize(fromContentsOf: try signing.encode(made))
    }
}
