"""The cloud signs each model for one structure, and a gateway runs no other."""

from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from spanward.errors import InputError
from spanward.files import replacing
from spanward.wire.messages import SignedModel, decode_signed_model, encode

PRIVATE_NAME = "signing.key"
PUBLIC_NAME = "signing.pub"


def signing_key(path: Path, public_path: Path) -> Ed25519PrivateKey:
    """The key at `path`, which is made if there never was one. Its public half is written for the gateways."""
    if not path.exists():
        refuse_if_lost(path, public_path)
        pem = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        with replacing(path, secret=True) as file:
            file.write(pem)
    key = load_key(path)
    public = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    if not public_path.exists() or public_path.read_bytes() != public:
        with replacing(public_path) as file:
            file.write(public)
    return key


def load_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an unencrypted Ed25519 private key in PEM")
    return key


def refuse_if_lost(path: Path, public_path: Path) -> None:
    if public_path.exists() and not path.exists():
        raise InputError(
            f"{path} is lost, so no new model can reach a gateway. Copy it from a backup and restart the cloud. "
            f"Without a backup, delete {public_path}, restart the cloud, and give every gateway the new one"
        )


def sign(key: Ed25519PrivateKey, structure: str, issued_ns: int, model: bytes) -> bytes:
    """The payload of a model that is signed for this structure."""
    return encode(SignedModel(issued_ns, model, key.sign(_statement(structure, issued_ns, model))))


def verify(public_path: Path, structure: str, payload: bytes) -> SignedModel:
    """The model in `payload`, provided that the key at `public_path` signed it for this structure."""
    signed = decode_signed_model(payload)
    try:
        key = serialization.load_pem_public_key(public_path.read_bytes())
    except OSError, ValueError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"a model cannot be verified: copy the cloud's {PUBLIC_NAME} to {public_path}, and restart")
    try:
        key.verify(signed.signature, _statement(structure, signed.issued_ns, signed.model))
    except InvalidSignature:
        raise InputError(
            f"the model's signature is wrong: it was altered, or not signed for {structure} by the key in {public_path}"
        ) from None
    return signed


def _statement(structure: str, issued_ns: int, model: bytes) -> bytes:
    """The bytes that the signature covers."""
    return f"spanward model 1\n{structure}\n{issued_ns}\n".encode() + model
